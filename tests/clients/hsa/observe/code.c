/* The code objects, which the assembler takes from its include path, and executables made of them. */
#include "observe.h"

#define CODE(name)                                                                  \
	__asm__(".pushsection .rodata\n.balign 16\n" #name "_start:\n"              \
		".incbin \"" #name ".co\"\n" #name "_end:\n.popsection");           \
	extern const char name##_start[], name##_end[];                             \
	const struct code name = { name##_start, name##_end }

CODE(v4);
CODE(v5);
CODE(generic);
CODE(wave64);
CODE(gfx1100);
CODE(gfx1030);
CODE(borrowing);

reader_t new_reader(struct code code)
{
	reader_t reader;

	NEED(hsa_code_object_reader_create_from_memory(code.start, SIZE(code), &reader));
	return reader;
}

hsa_executable_t new_executable(void)
{
	hsa_executable_t executable;

	NEED(hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL, &executable));
	return executable;
}

hsa_executable_t frozen(struct code code)
{
	hsa_executable_t executable = new_executable();

	NEED(hsa_executable_load_agent_code_object(executable, gpu, new_reader(code), NULL, NULL));
	NEED(hsa_executable_freeze(executable, NULL));
	return executable;
}

hsa_executable_symbol_t symbol_of(hsa_executable_t executable, const char *name)
{
	hsa_executable_symbol_t symbol;

	NEED(hsa_executable_get_symbol_by_name(executable, name, &gpu, &symbol));
	return symbol;
}

void *address_of(hsa_executable_t executable, const char *variable)
{
	hsa_executable_symbol_t symbol = symbol_of(executable, variable);
	void *address;

	NEED(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS, &address));
	return address;
}
