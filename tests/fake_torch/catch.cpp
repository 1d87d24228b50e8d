// Does what PyTorch does and ctypes cannot: calls a hook, and catches what it throws.
#include <cstdint>
#include <exception>
#include <string>

using word = std::uintptr_t;

// Each hook takes at most three integers or pointers. Returns the exception's text, or null.
extern "C" __attribute__((visibility("default"))) const char *
call_hook(word (*hook)(word, word, word), word first, word second, word third, word *result) {
    static thread_local std::string message;
    try {
        *result = hook(first, second, third);
        return nullptr;
    } catch (const std::exception &failure) {
        message = failure.what();
        return message.c_str();
    }
}
