# Defines allocrig_libarchive. The shared library loads libxml2 and ICU, which no format of ours
# needs: they more than double the program's start-up time, and would add 35 MB to a wheel. So the
# static library is taken where it links with only the codecs.
option(ALLOCRIG_SHARED_LIBARCHIVE "Link libarchive as a shared library in any case" OFF)
pkg_check_modules(ARCHIVE REQUIRED IMPORTED_TARGET libarchive)
add_library(allocrig_libarchive INTERFACE)

include(CheckCSourceCompiles)
set(static_libarchive ${ARCHIVE_LIBDIR}/libarchive.a lzma zstd bz2 z nettle)
set(CMAKE_REQUIRED_LIBRARIES ${static_libarchive})
check_c_source_compiles("
  #include <archive.h>
  int main(void) {
      struct archive *a = archive_read_new();
      return archive_read_support_format_zip(a) + archive_read_support_format_tar(a) +
             archive_read_support_filter_xz(a) + archive_read_support_filter_zstd(a) +
             archive_read_support_filter_bzip2(a);
  }" STATIC_LIBARCHIVE_LINKS)
unset(CMAKE_REQUIRED_LIBRARIES)

if(STATIC_LIBARCHIVE_LINKS AND NOT ALLOCRIG_SHARED_LIBARCHIVE)
  target_link_libraries(allocrig_libarchive INTERFACE ${static_libarchive})
else()
  target_link_libraries(allocrig_libarchive INTERFACE PkgConfig::ARCHIVE)
endif()
