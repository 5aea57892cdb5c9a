/* Reports what a function of the `get_info` kind writes. */
#include "observe.h"

#define ROOM 512

typedef hsa_status_t getter(uint64_t handle, int attribute, void *value);

static const char *shown(const uint8_t *bytes, size_t size, enum form form)
{
	static char text[2 * ROOM + 3];
	uint64_t number = 0;

	memcpy(&number, bytes, size < 8 ? size : 8);
	if (form == TEXT)
		sprintf(text, "\"%.*s\"", (int)size, bytes);
	else if (form == PAGES)
		return in_pages(number);
	else if (form == HANDLE)
		return handle_name(number);
	else if (form == VARYING)
		return number ? "not zero" : "zero";
	else if (size <= 8)
		sprintf(text, "%#lx", number);
	else {
		while (size > 1 && !bytes[size - 1])
			size--;
		for (size_t i = 0; i < size; i++)
			sprintf(text + 2 * i, "%02x", bytes[i]);
	}
	return text;
}

static void see_attribute(const char *function, getter *get, uint64_t handle, struct attribute attribute)
{
	_Alignas(8) uint8_t first[ROOM], second[ROOM];
	size_t size = ROOM;
	hsa_status_t status;
	char name[128];

	snprintf(name, sizeof(name), "%s(%s)", function, attribute.name);
	if (!take_turn(name))
		return;
	/* A byte that was written cannot equal both fillings. */
	memset(first, 0xa5, ROOM);
	memset(second, 0x5a, ROOM);
	status = get(handle, attribute.id, first) ?: get(handle, attribute.id, second);
	while (size && first[size - 1] == 0xa5 && second[size - 1] == 0x5a)
		size--;
	if (status)
		see_status(name, status);
	else
		see(name, "%zu bytes, %s", size, shown(first, size, attribute.form));
	end_turn(false);
}

void see_attributes(const char *name, void *function, uint64_t handle, const struct attribute *list, size_t count)
{
	for (size_t i = 0; i < count; i++)
		see_attribute(name, function, handle, list[i]);
	see_attribute(name, function, handle, (struct attribute){ "BAD_ENUM", BAD_ENUM, NUMBER });
}
