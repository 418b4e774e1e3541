# make reads this before each makefile under 'gpushard exec'. It acts only in a folder that CMake has generated.
ifneq ($(and $(GPUSHARD_EXEC),$(wildcard CMakeFiles/CMakeDirectoryInformation.cmake)),)
override SHELL := $(GPUSHARD_EXEC)/recipe-shell
endif
