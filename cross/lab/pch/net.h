/* What most of net/ includes. */
#include <linux/module.h>
#include <linux/netdevice.h>
#include <net/sock.h>
