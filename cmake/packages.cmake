# Stops the build with one message that names every development package that is missing. CMake's own
# names only the first, and not by the name under which it is installed.
set(missing_debian "")
set(missing_fedora "")

macro(require_package found debian fedora)
  if(NOT ${found})
    string(APPEND missing_debian " ${debian}")
    string(APPEND missing_fedora " ${fedora}")
  endif()
endmacro()

# A library with no pkg-config file is found by its header.
macro(require_header header debian fedora)
  find_path(ALLOCRIG_${debian}_FOLDER ${header})
  require_package(ALLOCRIG_${debian}_FOLDER ${debian} ${fedora})
endmacro()

macro(require_module module debian fedora)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(ALLOCRIG_${debian} QUIET ${module})
  endif()
  require_package(ALLOCRIG_${debian}_FOUND ${debian} ${fedora})
endmacro()

find_package(PkgConfig QUIET)
require_package(PKG_CONFIG_FOUND pkg-config pkgconf-pkg-config)
require_module(glib-2.0>=2.72 libglib2.0-dev glib2-devel)
require_module(libcjson libcjson-dev cjson-devel)
require_module(zlib zlib1g-dev zlib-devel)
require_module(libarchive libarchive-dev libarchive-devel)
require_module(libxxhash libxxhash-dev xxhash-devel)
require_module(benchmark libbenchmark-dev google-benchmark-devel)
require_header(csv.h libcsv-dev libcsv-devel)

if(missing_debian)
  message(FATAL_ERROR "allocrig needs development packages that are not installed.\n"
                      "  Debian, Ubuntu: apt-get install${missing_debian}\n"
                      "  Fedora: dnf install${missing_fedora}\n")
endif()
