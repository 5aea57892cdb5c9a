// Takes the place of kfdtest's Assemble.cpp, which would load LLVM into every test to assemble
// shaders that it launches through PM4, which the lab does not run.
// A test that asks for one fails here, and belongs in kfdtest-list.

#include <gtest/gtest.h>

#include "Assemble.hpp"

static int refuse()
{
	ADD_FAILURE() << "this test needs a shader";
	return -1;
}

Assembler::Assembler(uint32_t) {}
Assembler::~Assembler() {}
int Assembler::RunAssemble(const char *) { return refuse(); }
int Assembler::RunAssembleBuf(const char *, char *, size_t) { return refuse(); }
int Assembler::RunAssembleBuf(const char *, char *, size_t, uint32_t) { return refuse(); }
int Assembler::CopyInstrStream(char *, size_t) { return refuse(); }
