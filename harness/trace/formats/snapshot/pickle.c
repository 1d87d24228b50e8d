/* A pickle is a program for a stack machine. Python's pickler fetches a container from the memo
 * only once it is full, unless it contains itself. So a container may be filled only until it is
 * fetched: that refuses every cycle, and lets the store share equal containers. */
#include "trace/formats/snapshot/pickle.h"

enum {
    OP_MARK = '(',
    OP_STOP = '.',
    OP_POP = '0',
    OP_POP_MARK = '1',
    OP_BINFLOAT = 'G',
    OP_BININT = 'J',
    OP_BININT1 = 'K',
    OP_BININT2 = 'M',
    OP_NONE = 'N',
    OP_BINSTRING = 'T',
    OP_SHORT_BINSTRING = 'U',
    OP_BINUNICODE = 'X',
    OP_BINBYTES = 'B',
    OP_SHORT_BINBYTES = 'C',
    OP_APPEND = 'a',
    OP_DICT = 'd',
    OP_EMPTY_DICT = '}',
    OP_APPENDS = 'e',
    OP_BINGET = 'h',
    OP_LONG_BINGET = 'j',
    OP_LIST = 'l',
    OP_EMPTY_LIST = ']',
    OP_BINPUT = 'q',
    OP_LONG_BINPUT = 'r',
    OP_SETITEM = 's',
    OP_TUPLE = 't',
    OP_EMPTY_TUPLE = ')',
    OP_SETITEMS = 'u',
    OP_PROTO = 0x80,
    OP_TUPLE1 = 0x85,
    OP_TUPLE2 = 0x86,
    OP_TUPLE3 = 0x87,
    OP_NEWTRUE = 0x88,
    OP_NEWFALSE = 0x89,
    OP_LONG1 = 0x8a,
    OP_LONG4 = 0x8b,
    OP_SHORT_BINUNICODE = 0x8c,
    OP_BINUNICODE8 = 0x8d,
    OP_BINBYTES8 = 0x8e,
    OP_EMPTY_SET = 0x8f,
    OP_ADDITEMS = 0x90,
    OP_FROZENSET = 0x91,
    OP_MEMOIZE = 0x94,
    OP_FRAME = 0x95,
    OP_BYTEARRAY8 = 0x96,
};

/* GLOBAL, INST, OBJ, REDUCE, BUILD, the two PERSIDs, NEWOBJ, the three EXTs, NEWOBJ_EX and
 * STACK_GLOBAL. */
static const char running_opcodes[] = "cioRbPQ\x81\x82\x83\x84\x92\x93";

enum {
    LOOKAHEAD_BYTES = 16, /* More than any opcode with its fixed arguments. */
    MAX_STRING_BYTES = 64 << 20,
    MAX_MEMO_GAP = 1024,
    CHECK_EVERY_BYTES = 8 << 10, /* So many can add 7 MiB to the memo. */
};

#define FETCHED (UINT32_C(1) << 31) /* In the memo. */
#define NOT_IN_MEMO UINT32_MAX      /* These two as an object's `memo`. */
#define FROM_MEMO (UINT32_MAX - 1)

typedef struct {
    rig_input *input;
    rig_objects *objects;
    RIG_ARRAY(rig_object) stack;
    RIG_ARRAY(rig_ref) memo;
    size_t marks[RIG_MAX_NESTING + 1]; /* The first is 0, the floor with no mark set. */
    size_t mark_count;
    bool stopped, window_moved;
    GError **error;
} machine;

static bool corrupt(machine *vm, const char *cause) {
    return rig_bad_input(vm->error, "the pickle is corrupt: %s", cause);
}

static inline uint64_t little_endian(const uint8_t *at, unsigned bytes) {
    uint64_t word = 0;
    memcpy(&word, at, sizeof word);
    return bytes ? GUINT64_FROM_LE(word) << (64 - 8 * bytes) >> (64 - 8 * bytes) : 0;
}

static inline rig_object plain(rig_ref ref, uint64_t bits) {
    return (rig_object){bits, ref, NOT_IN_MEMO};
}

/* Two's complement, of up to 8 bytes. */
static inline rig_object signed_integer(const uint8_t *at, unsigned bytes) {
    uint64_t bits = little_endian(at, bytes);
    if (G_LIKELY(bytes == 0 || at[bytes - 1] < 0x80))
        return plain(RIG_UNSIGNED, bits);
    return plain(RIG_NEGATIVE, bits | ~UINT64_C(0) << (8 * bytes - 1));
}

static rig_object long_integer(const uint8_t *at, size_t bytes) {
    uint8_t low[8] = {0};
    memcpy(low, at, MIN(bytes, sizeof low));
    if (bytes <= sizeof low)
        return signed_integer(low, (unsigned)bytes);
    while (bytes > sizeof low && at[bytes - 1] == 0)
        bytes--;
    return bytes > sizeof low ? plain(RIG_HUGE, 0) : plain(RIG_UNSIGNED, little_endian(low, 8));
}

/* There is always room for one more object. */
static bool push(machine *vm, rig_object object) {
    vm->stack.items[vm->stack.count++] = object;
    return true;
}

static bool has_objects(machine *vm, size_t count) {
    return vm->stack.count - vm->marks[vm->mark_count] >= count ||
           corrupt(vm, "an opcode lacks its operands");
}

/* Consumes bytes and returns them, or NULL. They last until the next read. */
static const uint8_t *take(machine *vm, uint64_t bytes) {
    rig_input *input = vm->input;
    if (bytes > MAX_STRING_BYTES) {
        corrupt(vm, "a string is longer than 64 MiB");
        return NULL;
    }
    if (rig_input_available(input) < bytes) {
        vm->window_moved = true;
        if (!rig_input_fill(input, bytes, vm->error))
            return NULL;
    }
    if (rig_input_available(input) < bytes) {
        rig_bad_input(vm->error, "the pickle is truncated");
        return NULL;
    }
    input->at += bytes;
    return input->at - bytes;
}

/* Pushes a string or a long integer, whose length comes first in `length_bytes`. */
static bool push_counted(machine *vm, unsigned length_bytes, bool integer) {
    uint8_t digits[8] = {0};
    const uint8_t *at = take(vm, length_bytes);
    if (!at)
        return false;
    memcpy(digits, at, length_bytes);
    uint64_t length = little_endian(digits, 8);
    rig_ref ref = RIG_MISSING;
    at = take(vm, length);
    if (at && integer)
        return push(vm, long_integer(at, length));
    return at && rig_objects_add_text(vm->objects, at, length, &ref, vm->error) &&
           push(vm, plain(ref, 0));
}

static inline bool remember(machine *vm, size_t index) {
    if (!has_objects(vm, 1))
        return false;
    if (index > vm->memo.count + MAX_MEMO_GAP || index >= FROM_MEMO)
        return corrupt(vm, "a memo number is out of sequence");
    rig_object *top = &vm->stack.items[vm->stack.count - 1];
    rig_ref ref = top->ref;
    if (G_UNLIKELY(rig_ref_tag(ref) == RIG_TAG_CONSTANT) &&
        !rig_objects_box(vm->objects, top, &ref, vm->error))
        return false;
    if (!rig_array_pad(&vm->memo, index) || !rig_array_reserve(&vm->memo, 1))
        return rig_no_memory(vm->error);
    /* An entry that is overwritten, or has a twin, could not be kept up to date. */
    bool fresh = index == vm->memo.count || vm->memo.items[index] == RIG_MISSING;
    vm->memo.count += index == vm->memo.count;
    vm->memo.items[index] = fresh ? ref : ref | FETCHED;
    top->memo = fresh && top->memo == NOT_IN_MEMO ? (uint32_t)index : FROM_MEMO;
    return true;
}

/* Moves the top `count` objects into the container below them. */
static bool fill(machine *vm, rig_tag type, size_t count) {
    if (!has_objects(vm, count + 1))
        return false;
    vm->stack.count -= count;
    const rig_object *items = &vm->stack.items[vm->stack.count];
    rig_object *container = &vm->stack.items[vm->stack.count - 1];
    bool record = rig_ref_tag(container->ref) == RIG_TAG_RECORD;
    if ((record ? RIG_TAG_DICT : rig_objects_type(vm->objects, container->ref)) != type ||
        (type == RIG_TAG_DICT && count % 2))
        return corrupt(vm, "items are added to the wrong kind of object");
    rig_ref *remembered = container->memo < FROM_MEMO ? &vm->memo.items[container->memo] : NULL;
    if (container->memo == FROM_MEMO || (remembered && *remembered & FETCHED))
        return rig_bad_input(vm->error, "the pickle refers to itself");

    if (!rig_objects_extend(vm->objects, &container->ref, items, count, vm->error))
        return false;
    if (remembered)
        *remembered = container->ref;
    return true;
}

/* Replaces the top `count` objects with a new container of them. */
static bool gather(machine *vm, rig_tag type, size_t count) {
    if (!has_objects(vm, count))
        return false;
    rig_object *first = &vm->stack.items[vm->stack.count++ - count];
    memmove(first + 1, first, count * sizeof *first);
    *first = plain(RIG_REF(type, 0), 0);
    return fill(vm, type, count);
}

/* Removes the last mark, and does `action` with the objects above it. */
static bool from_mark(machine *vm, bool (*action)(machine *, rig_tag, size_t), rig_tag type) {
    if (vm->mark_count == 0)
        return corrupt(vm, "an opcode lacks its mark");
    return action(vm, type, vm->stack.count - vm->marks[vm->mark_count--]);
}

static bool discard(machine *vm, rig_tag unused, size_t count) {
    (void)unused;
    if (!has_objects(vm, count))
        return false;
    vm->stack.count -= count;
    return true;
}

static bool set_mark(machine *vm) {
    if (vm->mark_count == RIG_MAX_NESTING)
        return rig_bad_input(vm->error, "it is nested more than %d levels deep", RIG_MAX_NESTING);
    vm->marks[++vm->mark_count] = vm->stack.count;
    return true;
}

static bool refuse(machine *vm, uint8_t opcode) {
    if (opcode && strchr(running_opcodes, opcode))
        return rig_bad_input(vm->error,
                             "the pickle imports or calls Python code (opcode 0x%02x), which is "
                             "refused: a memory snapshot is plain data",
                             opcode);
    return rig_bad_input(vm->error, "the pickle is corrupt: 0x%02x is not an opcode of plain data",
                         opcode);
}

/* Runs an opcode that has no fixed arguments. */
static bool run_opcode(machine *vm, uint8_t opcode) {
    switch (opcode) {
    case OP_MARK:
        return set_mark(vm);
    case OP_MEMOIZE:
        return remember(vm, vm->memo.count);
    case OP_SETITEMS:
        return from_mark(vm, fill, RIG_TAG_DICT);
    case OP_APPENDS:
    case OP_ADDITEMS:
        return from_mark(vm, fill, RIG_TAG_LIST);
    case OP_SETITEM:
        return fill(vm, RIG_TAG_DICT, 2);
    case OP_APPEND:
        return fill(vm, RIG_TAG_LIST, 1);
    case OP_TUPLE1:
    case OP_TUPLE2:
    case OP_TUPLE3:
        return gather(vm, RIG_TAG_LIST, opcode - OP_TUPLE1 + 1U);
    case OP_TUPLE:
    case OP_LIST:
    case OP_FROZENSET:
        return from_mark(vm, gather, RIG_TAG_LIST);
    case OP_DICT:
        return from_mark(vm, gather, RIG_TAG_DICT);
    case OP_SHORT_BINUNICODE:
    case OP_SHORT_BINSTRING:
    case OP_SHORT_BINBYTES:
        return push_counted(vm, 1, false);
    case OP_BINUNICODE:
    case OP_BINSTRING:
    case OP_BINBYTES:
        return push_counted(vm, 4, false);
    case OP_BINUNICODE8:
    case OP_BINBYTES8:
    case OP_BYTEARRAY8:
        return push_counted(vm, 8, false);
    case OP_LONG1:
        return push_counted(vm, 1, true);
    case OP_LONG4:
        return push_counted(vm, 4, true);
    case OP_NONE:
        return push(vm, plain(RIG_NONE, 0));
    case OP_NEWTRUE:
        return push(vm, plain(RIG_TRUE, 0));
    case OP_NEWFALSE:
        return push(vm, plain(RIG_FALSE, 0));
    case OP_POP:
        return discard(vm, RIG_TAG_LIST, 1);
    case OP_POP_MARK:
        return from_mark(vm, discard, RIG_TAG_LIST);
    case OP_PROTO:
        return take(vm, 1) != NULL;
    case OP_FRAME:
        return take(vm, 8) != NULL;
    case OP_STOP:
        vm->stopped = true;
        return (vm->stack.count == 1 && vm->mark_count == 0) ||
               corrupt(vm, "it stops before its objects are complete");
    default:
        return refuse(vm, opcode);
    }
}

/* Runs the opcodes that only push an object, which are most of any snapshot, from `at` up to `last`
 * or to another opcode. LOOKAHEAD_BYTES must be readable at `last`. Returns where it stopped. */
static inline const uint8_t *run_pushes(machine *vm, const uint8_t *at, const uint8_t *last) {
    rig_object *top = vm->stack.items + vm->stack.count;
    const rig_object *full = vm->stack.items + vm->stack.capacity - 1;
    rig_ref *memo = vm->memo.items;
    size_t memo_count = vm->memo.count;
    for (; at <= last && top < full; top++) {
        uint8_t opcode = *at;
        if (opcode == OP_BINGET || opcode == OP_LONG_BINGET) {
            size_t index = opcode == OP_BINGET ? at[1] : little_endian(at + 1, 4);
            if (G_UNLIKELY(index >= memo_count || memo[index] == RIG_MISSING))
                break;
            *top = (rig_object){0, memo[index] & ~FETCHED, FROM_MEMO};
            memo[index] |= FETCHED;
            at += opcode == OP_BINGET ? 2 : 5;
        } else if (opcode == OP_LONG1 && at[1] <= 8) {
            *top = signed_integer(at + 2, at[1]);
            at += 2 + at[1];
        } else if (opcode == OP_BININT) {
            *top = signed_integer(at + 1, 4);
            at += 5;
        } else if (opcode == OP_BININT1 || opcode == OP_BININT2) {
            unsigned bytes = opcode == OP_BININT1 ? 1 : 2;
            *top = plain(RIG_UNSIGNED, little_endian(at + 1, bytes));
            at += 1 + bytes;
        } else if (opcode == OP_EMPTY_DICT || opcode == OP_EMPTY_LIST || opcode == OP_EMPTY_TUPLE ||
                   opcode == OP_EMPTY_SET) {
            *top = plain(opcode == OP_EMPTY_DICT ? RIG_EMPTY_DICT : RIG_EMPTY_LIST, 0);
            at += 1;
        } else if (opcode == OP_BINFLOAT) {
            *top = plain(RIG_REAL, GUINT64_SWAP_LE_BE(little_endian(at + 1, 8)));
            at += 9;
        } else {
            break;
        }
    }
    vm->stack.count = (size_t)(top - vm->stack.items);
    return at;
}

/* Runs the opcode that run_pushes stopped at. `code` is a copy of it, or the input itself. */
static inline bool run_other(machine *vm, const uint8_t *code) {
    uint8_t opcode = *code;
    if (opcode == OP_BINGET || opcode == OP_LONG_BINGET)
        return corrupt(vm, "it fetches an object that was never stored");
    if (opcode == OP_BINPUT || opcode == OP_LONG_BINPUT) {
        unsigned bytes = opcode == OP_BINPUT ? 1 : 4;
        size_t index = little_endian(code + 1, bytes);
        return take(vm, 1 + bytes) && remember(vm, index);
    }
    vm->input->at++;
    return run_opcode(vm, opcode);
}

static bool check_memory(machine *vm) {
    return rig_input_allows(vm->input,
                            rig_array_bytes(&vm->stack) + rig_array_bytes(&vm->memo) +
                                rig_objects_bytes(vm->objects),
                            vm->error);
}

/* Near the end of the input, runs one opcode from a copy that is safe to read past. */
static bool run_near_end(machine *vm) {
    rig_input *input = vm->input;
    uint8_t code[LOOKAHEAD_BYTES] = {0};
    if (!rig_input_fill(input, LOOKAHEAD_BYTES, vm->error))
        return false;
    if (rig_input_available(input) == 0)
        return rig_bad_input(vm->error, "the pickle is truncated");
    memcpy(code, input->at, MIN(rig_input_available(input), sizeof code));
    size_t consumed = (size_t)(run_pushes(vm, code, code) - code);
    return consumed ? take(vm, consumed) != NULL : run_other(vm, code);
}

static inline bool make_room(machine *vm) {
    return rig_array_reserve(&vm->stack, 64) || rig_no_memory(vm->error);
}

/* Runs the opcodes that start in the next few KiB of the window. */
static bool run_stretch(machine *vm) {
    rig_input *input = vm->input;
    const uint8_t *last =
        input->at + MIN(rig_input_available(input) - LOOKAHEAD_BYTES, CHECK_EVERY_BYTES);
    for (vm->window_moved = false; !vm->stopped && !vm->window_moved && input->at <= last;) {
        if (!make_room(vm))
            return false;
        input->at = run_pushes(vm, input->at, last);
        if (input->at <= last && vm->stack.capacity - vm->stack.count >= 2 &&
            !run_other(vm, input->at))
            return false;
    }
    return true;
}

static bool run(machine *vm) {
    while (!vm->stopped) {
        bool near_end = rig_input_available(vm->input) < LOOKAHEAD_BYTES;
        if (!make_room(vm) || !(near_end ? run_near_end(vm) : run_stretch(vm)) || !check_memory(vm))
            return false;
    }
    return true;
}

bool rig_unpickle(rig_input *input, rig_objects *objects, rig_ref *root, GError **error) {
    machine vm = {input, objects, .error = error};
    bool done = run(&vm);
    if (done)
        *root = vm.stack.items[0].ref;
    rig_array_clear(&vm.stack);
    rig_array_clear(&vm.memo);
    return done || rig_failed_at(error, "byte %" G_GUINT64_FORMAT ": ", rig_input_offset(input));
}
