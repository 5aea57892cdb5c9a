/* Events: set by hand, by the GPU's interrupts, and by its faults. */
#include <signal.h>
#include <time.h>

#include "observe.h"

static void see_types(void)
{
	for (HSA_EVENTTYPE type = 0; type <= HSA_EVENTTYPE_MAXID; type++) {
		HsaEventDescriptor descriptor = { type, GPU, { { (void *)0x1234 }, 8 } };
		HsaEvent *event;
		HsaEventData *data;

		topic("type %d", type);
		if (see_status("create, signalled", hsaKmtCreateEvent(&descriptor, false, true, &event))) {
			see_status("wait for that", hsaKmtWaitOnEvent(event, 0));
			NEED(hsaKmtDestroyEvent(event));
		}
		if (!see_status("create", hsaKmtCreateEvent(&descriptor, false, false, &event)))
			continue;
		data = &event->EventData;
		see("data", "type=%d variable=%p size=%lu mailbox=%s", data->EventType,
		    data->EventData.SyncVar.SyncVar.UserData, data->EventData.SyncVar.SyncVarSize,
		    data->HWData2 ? "yes" : "no");
		see_whether("HWData1 is its id", data->HWData1 == event->EventId);
		see_whether("HWData3 is its id", data->HWData3 == event->EventId);
		SEE(hsaKmtWaitOnEvent(event, 0));
		SEE(hsaKmtSetEvent(event));
		SEE(hsaKmtQueryEventState(event));
		SEE(hsaKmtResetEvent(event));
		SEE(hsaKmtWaitOnEvent(event, 0));
		SEE(hsaKmtDestroyEvent(event));
	}
}

static void see_resetting(bool manual)
{
	HsaEvent *event = new_event(HSA_EVENTTYPE_SIGNAL, manual);

	topic("%s reset", manual ? "manual" : "automatic");
	SEE(hsaKmtWaitOnEvent(event, 0));
	SEE(hsaKmtSetEvent(event));
	SEE(hsaKmtWaitOnEvent(event, HSA_EVENTTIMEOUT_INFINITE));
	SEE(hsaKmtWaitOnEvent(event, 0));
	SEE(hsaKmtResetEvent(event));
	SEE(hsaKmtWaitOnEvent(event, 0));
}

static void see_several(void)
{
	HsaEvent *events[40];

	topic("several");
	for (size_t i = 0; i < COUNT(events); i++)
		events[i] = new_event(HSA_EVENTTYPE_SIGNAL, true);
	SEE(hsaKmtWaitOnMultipleEvents(events, 2, false, 0));
	SEE(hsaKmtSetEvent(events[1]));
	SEE(hsaKmtWaitOnMultipleEvents(events, 2, false, 0));
	SEE(hsaKmtWaitOnMultipleEvents(events, 2, true, 0));
	SEE(hsaKmtSetEvent(events[0]));
	SEE(hsaKmtWaitOnMultipleEvents(events, 2, true, 0));
	SEE(hsaKmtWaitOnMultipleEvents(events + 2, 38, false, 0));
	SEE(hsaKmtSetEvent(events[39]));
	SEE(hsaKmtWaitOnMultipleEvents(events + 2, 38, false, 0));
	SEE(hsaKmtWaitOnMultipleEvents(events, 0, true, 0));
	SEE(hsaKmtWaitOnMultipleEvents(events, 0, false, 0));
}

static void see_ages(void)
{
	HsaEvent *event = new_event(HSA_EVENTTYPE_SIGNAL, false);
	HsaEvent *events[] = { new_event(HSA_EVENTTYPE_MEMORY, false), event,
			       new_event(HSA_EVENTTYPE_SIGNAL, false) };
	uint64_t age = 1, stale = 1, untracked = 0, ages[] = { 77, 1, 1 };

	topic("ages");
	SEE(hsaKmtWaitOnEvent_Ext(event, 0, &age));
	see("before any signal", "%lu", age);
	SEE(hsaKmtSetEvent(event));
	SEE(hsaKmtWaitOnEvent_Ext(event, 0, &age));
	see("after one", "%lu", age);
	SEE(hsaKmtWaitOnEvent_Ext(event, 0, &age));
	SEE(hsaKmtWaitOnEvent_Ext(event, 0, &stale));
	see("for a waiter that missed it", "%lu", stale);
	SEE(hsaKmtSetEvent(event));
	SEE(hsaKmtWaitOnEvent_Ext(event, 0, &untracked));
	see("untracked", "%lu", untracked);
	SEE(hsaKmtWaitOnEvent_Ext(event, 0, NULL));
	SEE(hsaKmtWaitOnMultipleEvents_Ext(events, 3, false, 0, ages));
	see("of several", "%lu %lu %lu", ages[0], ages[1], ages[2]);
}

static void ignore(int signal)
{
	(void)signal;
}

static void see_timeouts(void)
{
	HsaEvent *event = new_event(HSA_EVENTTYPE_SIGNAL, false);
	struct sigaction action = { .sa_handler = ignore };
	struct sigevent how = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1 };
	uint64_t began = milliseconds();
	timer_t timer;

	topic("timeouts");
	SEE(hsaKmtWaitOnEvent(event, 50));
	must("it waits that long", milliseconds() - began >= 50);

	topic("interrupted by a signal");
	sigaction(SIGUSR1, &action, NULL);
	timer_create(CLOCK_MONOTONIC, &how, &timer);
	timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = 30000000 }, NULL);
	began = milliseconds();
	SEE(hsaKmtWaitOnEvent(event, 200));
	must("it goes on waiting", milliseconds() - began >= 150);
}

static void see_interrupts(void)
{
	HsaEvent *event = new_event(HSA_EVENTTYPE_SIGNAL, false);
	struct signal *done = mapped(CPU, page, PINNED);
	struct queue queue;

	topic("interrupts");
	see("the mailbox's flags", "%s", driver_flags((void *)event->EventData.HWData2));
	NEED(create_queue(&queue, HSA_QUEUE_SDMA));
	submit_trap(&queue, event);
	must("SDMA's arrives", !hsaKmtWaitOnEvent(event, PATIENCE_MS));
	SEE(hsaKmtWaitOnEvent(event, 0));
	NEED(create_queue(&queue, HSA_QUEUE_COMPUTE_AQL));
	*done = (struct signal){ .value = 1, .mailbox = event->EventData.HWData2, .event_id = event->EventId };
	submit_barrier(&queue, done);
	must("a barrier's arrives", !hsaKmtWaitOnEvent(event, PATIENCE_MS) && !done->value);
}

GROUP(observe_events, "events")
{
	start();
	see_types();
	see_resetting(false);
	see_resetting(true);
	see_several();
	see_ages();
	see_timeouts();
	see_interrupts();
}

GROUP(observe_event_limit, "event-limit")
{
	HsaEventDescriptor descriptor = { .EventType = HSA_EVENTTYPE_SIGNAL };
	HsaEvent *event, *last = NULL;
	HSAKMT_STATUS status;
	struct queue queue;
	int count = 0;

	start();
	while (!(status = hsaKmtCreateEvent(&descriptor, false, false, &event)) && count < 10000) {
		last = event;
		count++;
	}
	see("signal events", "%d", count);
	see_status("the next", status);
	if (!must("the last has a mailbox", last && last->EventData.HWData2))
		return;
	NEED(create_queue(&queue, HSA_QUEUE_SDMA));
	submit_trap(&queue, last);
	must("its interrupt arrives", !hsaKmtWaitOnEvent(last, PATIENCE_MS));
	SEE(hsaKmtDestroyEvent(last));
	SEE(hsaKmtCreateEvent(&descriptor, false, false, &event));
}

/* Has the GPU write to the second page of a buffer, which must not let it. */
static void see_fault(char *buffer)
{
	HsaEvent *events[] = { new_event(HSA_EVENTTYPE_HW_EXCEPTION, false),
			       new_event(HSA_EVENTTYPE_MEMORY, false) };
	const HsaMemoryAccessFault *fault = &events[1]->EventData.EventData.MemoryAccessFault;
	struct queue queue;

	NEED(create_queue(&queue, HSA_QUEUE_SDMA));
	submit_copy(&queue, (uintptr_t)buffer + page, (uintptr_t)queue.ring, 64);
	if (!must("the fault is reported", !hsaKmtWaitOnMultipleEvents(events, 2, false, PATIENCE_MS)))
		return;
	must("at its address", fault->VirtualAddress == (uintptr_t)buffer + page);
	see("fault", "node=%u not-present=%u read-only=%u no-execute=%u gpu=%u ecc=%u imprecise=%u type=%u flags=%d",
	    fault->NodeId, fault->Failure.NotPresent, fault->Failure.ReadOnly, fault->Failure.NoExecute,
	    fault->Failure.GpuAccess, fault->Failure.ECC, fault->Failure.Imprecise, fault->Failure.ErrorType,
	    fault->Flags);
	SEE_FIELD(events[0]->EventData.EventData, HwException.NodeId);
	SEE(hsaKmtDestroyQueue(queue.resource.QueueId));
}

static void fault_on_unmapped(void)
{
	char *buffer;

	start();
	buffer = mapped(GPU, 2 * page, VRAM);
	NEED(hsaKmtUnmapMemoryToGPU(buffer));
	see_fault(buffer);
}

static void fault_on_read_only(void)
{
	start();
	see_fault(mapped(CPU, 2 * page, FLAGS(.HostAccess = 1, .ReadOnly = 1)));
}

GROUP(observe_faults, "faults")
{
	topic("unmapped");
	see_child("the process", fault_on_unmapped);
	topic("read-only");
	see_child("the process", fault_on_read_only);
}
