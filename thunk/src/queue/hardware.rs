//! A queue as the driver knows it, whatever its type.
#![allow(unsafe_code)]

use std::mem;
use std::sync::Arc;

use kfd_sys::Errno;
use kfd_sys::kfd::{CreateQueue, DestroyQueue};

use super::doorbell::Doorbell;
use super::flight::InFlight;
use super::scratch::Scratch;
use crate::driver::report_leak;
use crate::memory::Allocation;
use crate::rules::{self, Context, Mapping};
use crate::{Error, Gpu, Refusal, Result};

/// The owner of a queue id, and of everything that the GPU may touch until it is destroyed.
pub(crate) struct Hardware {
    pub gpu: Gpu,
    /// The arguments, as the driver left them.
    pub created: CreateQueue,
    pub(super) scratch: Scratch,
    /// `None` once the queue has been destroyed.
    buffers: Option<Vec<Arc<Allocation>>>,
    /// A queue that runs on may still do its work, and its shaders may ring its doorbell.
    in_flight: Option<Arc<InFlight>>,
    pub doorbell: Option<Doorbell>,
}

impl Hardware {
    /// Makes the queue (CREATE_QUEUE), or says which rule it broke.
    ///
    /// # Safety
    ///
    /// Every address in `args` is in one of `buffers`, or in one of `lent`, which outlive the
    /// queue. The ring holds no work.
    pub(super) unsafe fn create(
        gpu: &Gpu,
        args: CreateQueue,
        buffers: Vec<Arc<Allocation>>,
        lent: &[Mapping],
    ) -> Result<Self> {
        // SAFETY: the buffers are kept until the queue is destroyed.
        match unsafe { gpu.driver().call(args) } {
            Ok(created) => Ok(Self {
                gpu: gpu.clone(),
                created,
                scratch: Scratch::default(),
                buffers: Some(buffers),
                in_flight: None,
                doorbell: None,
            }),
            Err(Error::Call { errno, .. }) => {
                let own = buffers.iter().map(|buffer| buffer.mapping());
                let mappings: Vec<_> = own.chain(lent.iter().copied()).collect();
                let kfd = gpu.kfd();
                let context =
                    Context::new(Some(gpu.node()), &mappings, kfd.page_size(), kfd.rules());
                let broken = rules::explain(&args, &context, errno);
                if matches!(errno, Errno::ETIMEDOUT | Errno::ETIME) {
                    // The scheduler did not answer, so it may have taken the queue all the same.
                    mem::forget(buffers);
                }
                Err(Error::QueueRefused(Box::new(Refusal {
                    errno,
                    args,
                    broken,
                })))
            }
            Err(error) => Err(error),
        }
    }

    /// Maps the doorbell of a queue that is going to be used.
    pub(crate) fn map_doorbell(&mut self) -> Result<&Doorbell> {
        let doorbell = Doorbell::of(&self.gpu, &self.created)?;
        Ok(self.doorbell.insert(doorbell))
    }

    /// Does that, and ties the queue's work to its end.
    pub(super) fn attach(&mut self, in_flight: &Arc<InFlight>) -> Result<Doorbell> {
        let doorbell = self.map_doorbell()?.clone();
        self.in_flight = Some(in_flight.clone());
        Ok(doorbell)
    }

    /// Stops the queue (DESTROY_QUEUE), and only then lets go of what it used.
    pub(crate) fn destroy(&mut self) -> Result<()> {
        let Some(buffers) = self.buffers.take() else {
            return Ok(());
        };
        let attached = (self.in_flight.take(), self.doorbell.take());
        let args = DestroyQueue {
            queue_id: self.created.queue_id,
            ..Default::default()
        };
        // SAFETY: the id is this value's, and `&mut self` shows that nobody is submitting.
        let result = unsafe { self.gpu.driver().call(args) };
        match (&result, &attached.0) {
            // Until the driver confirms, the GPU may still be fetching and running packets.
            (Err(_), _) => mem::forget((buffers, attached, mem::take(&mut self.scratch))),
            (Ok(_), Some(in_flight)) => in_flight.end(),
            (Ok(_), None) => {}
        }
        result.map(drop)
    }
}

impl Drop for Hardware {
    fn drop(&mut self) {
        report_leak("a queue's memory", self.destroy());
    }
}
