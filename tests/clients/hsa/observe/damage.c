/* Code objects that are damaged, cut short, or meant for something else. */
#include <elf.h>

#include "observe.h"

static char *copy;
static Elf64_Ehdr *header;

static void try_loading(const char *name, struct code code)
{
	hsa_executable_t executable;
	hsa_status_t status;

	if (!take_turn(name))
		return;
	executable = new_executable();
	status = hsa_executable_load_agent_code_object(executable, gpu, new_reader(code), NULL, NULL);
	see_status(name, status ?: hsa_executable_freeze(executable, NULL));
	end_turn(!status);
}

/* The copy ends at a page that cannot be read, so that reading past its end shows. */
static struct code cut_to(size_t size)
{
	size_t room = (size + page) & -page;
	char *memory = anonymous(room + page);

	mprotect(memory + room, page, PROT_NONE);
	copy = memcpy(memory + room - size, v5.start, size);
	header = (Elf64_Ehdr *)copy;
	return (struct code){ copy, copy + size };
}

static Elf64_Phdr *segment(void)
{
	Elf64_Phdr *segment = (Elf64_Phdr *)(copy + header->e_phoff);

	while (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
		segment++;
	return segment;
}

static Elf64_Shdr *section(uint32_t type)
{
	Elf64_Shdr *section = (Elf64_Shdr *)(copy + header->e_shoff);

	while (section->sh_type != type)
		section++;
	return section;
}

static Elf64_Rela *relocation(void)
{
	return (Elf64_Rela *)(copy + section(SHT_RELA)->sh_offset);
}

#define DAMAGE(change)                                  \
	do {                                            \
		struct code code = cut_to(SIZE(v5));    \
		change;                                 \
		try_loading(#change, code);             \
	} while (0)

GROUP(observe_damage, "damage")
{
	start();
	try_loading("for gfx1100", gfx1100);
	try_loading("for gfx1030", gfx1030);
	try_loading("not ELF", (struct code){ (char *)junk, (char *)junk + sizeof(junk) });
	try_loading("4 bytes of it", cut_to(4));
	try_loading("only its header", cut_to(sizeof(*header)));
	try_loading("half of it", cut_to(SIZE(v5) / 16 * 8));
	try_loading("all but its last section's header", cut_to(SIZE(v5) - sizeof(Elf64_Shdr)));
	DAMAGE(header->e_ident[EI_MAG1] = 'X');
	DAMAGE(header->e_ident[EI_CLASS] = ELFCLASS32);
	DAMAGE(header->e_ident[EI_DATA] = ELFDATA2MSB);
	DAMAGE(header->e_ident[EI_OSABI] = ELFOSABI_SYSV);
	DAMAGE(header->e_ident[EI_ABIVERSION] = 99);
	DAMAGE(header->e_machine = EM_AARCH64);
	DAMAGE(header->e_type = ET_REL);
	DAMAGE(header->e_flags = 0);
	DAMAGE(header->e_flags = 0xfe);
	DAMAGE(header->e_flags |= 0x300);
	DAMAGE(header->e_phoff = GIB);
	DAMAGE(header->e_phnum = 0);
	DAMAGE(header->e_shoff = GIB);
	DAMAGE(header->e_shstrndx = 999);
	DAMAGE(segment()->p_offset = GIB);
	DAMAGE(segment()->p_filesz = GIB);
	DAMAGE(segment()->p_memsz = 1ULL << 62);
	DAMAGE(section(SHT_RELA)->sh_offset = GIB);
	DAMAGE(relocation()->r_offset = GIB);
	DAMAGE(relocation()->r_info = ELF64_R_INFO(ELF64_R_SYM(relocation()->r_info), 99));
	DAMAGE(relocation()->r_info = ELF64_R_INFO(9999, ELF64_R_TYPE(relocation()->r_info)));
	must("a sound one still computes", computes(new_queue(), frozen(v5)));
}
