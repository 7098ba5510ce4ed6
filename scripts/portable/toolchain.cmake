# Builds programs that need only glibc 2.28. MIR_PORTABLE names the folder that prepare.sh filled.
set(compilers $ENV{MIR_PORTABLE}/compilers)
set(libraries $ENV{MIR_PORTABLE}/libraries)
set(CMAKE_C_COMPILER ${compilers}/bin/x86_64-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${compilers}/bin/x86_64-conda-linux-gnu-g++)

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
foreach(language C CXX)
  set(CMAKE_${language}_FLAGS_INIT "-ffunction-sections -fdata-sections")
endforeach()
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-static-libstdc++ -static-libgcc -Wl,--gc-sections")
endforeach()

list(PREPEND CMAKE_PREFIX_PATH ${libraries})
set(Protobuf_INCLUDE_DIR ${libraries}/include)
set(Protobuf_LITE_LIBRARY ${libraries}/lib/libprotobuf-lite.a)
# FindProtobuf insists on the full library, which nothing links.
set(Protobuf_LIBRARY ${Protobuf_LITE_LIBRARY})
# libzip.pc names zlib only for a program that is static as a whole.
set(CMAKE_CXX_STANDARD_LIBRARIES ${libraries}/lib/libz.a)
