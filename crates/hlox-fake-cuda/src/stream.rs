//! Streams and events. Only waiting for a stream makes it run, and only as far as it must.

use std::collections::VecDeque;
use std::ffi::c_void;

use cudarc::driver::sys::CUresult::*;
use cudarc::driver::sys::CUstream_flags;

use crate::driver::{CUresult, Driver, Failure, Id, Out, Outcome, in_context, require, valid};
use crate::graph::{Graph, Node};
use crate::work::{self, Work};

/// Work that is polled must end some time. It does once it has been asked about this often.
const QUERIES_UNTIL_READY: usize = 3;

pub struct Stream {
    pub context: Id,
    pub queue: VecDeque<Work>,
    /// How much work has left the queue.
    done: usize,
    capture: Option<Vec<Node>>,
}

#[derive(Default)]
pub struct Event {
    /// A stream, and how much of its work comes first.
    point: Option<(Id, usize)>,
    queries: usize,
}

impl Driver {
    pub fn stream(&mut self, context: Id, stream: Id) -> Outcome<&mut Stream> {
        let stream = self.streams.get(stream)?;
        require(stream.context == context, CUDA_ERROR_INVALID_HANDLE, "the stream is another context's")?;
        Ok(stream)
    }

    /// The stream, for a call that may not be captured.
    pub fn running_stream(&mut self, context: Id, stream: Id) -> Outcome<&mut Stream> {
        let stream = self.stream(context, stream)?;
        require(
            stream.capture.is_none(),
            CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
            "the stream is being captured",
        )?;
        Ok(stream)
    }

    pub fn submit(&mut self, context: Id, stream: Id, work: Work) -> Outcome {
        let stream = self.stream(context, stream)?;
        match &mut stream.capture {
            Some(nodes) => nodes.push(Node::new(work, nodes.len().checked_sub(1).into_iter().collect())),
            None => stream.queue.push_back(work),
        }
        Ok(())
    }

    fn run_until(&mut self, (stream, end): (Id, usize)) -> Outcome {
        let stream = self.streams.get(stream)?;
        while stream.done < end {
            stream.done += 1;
            if let Err(reason) = work::run(&stream.queue.pop_front().expect("the work was queued")) {
                let fault = Failure(CUDA_ERROR_LAUNCH_FAILED, reason);
                self.contexts.get(stream.context)?.fault = Some(fault.clone());
                return Err(fault);
            }
        }
        Ok(())
    }

    fn end_of(&mut self, context: Id, id: Id) -> Outcome<(Id, usize)> {
        self.running_stream(context, id).map(|stream| (id, stream.done + stream.queue.len()))
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamCreate(out: Out<Id>, flags: u32) -> CUresult {
    in_context(|driver, context| {
        valid(
            flags == CUstream_flags::CU_STREAM_NON_BLOCKING as u32,
            "only non-blocking streams are simulated",
        )?;
        out.set(driver.streams.add(Stream { context, queue: VecDeque::new(), done: 0, capture: None }))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamSynchronize(stream: Id) -> CUresult {
    in_context(|driver, context| driver.end_of(context, stream).and_then(|end| driver.run_until(end)))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamBeginCapture_v2(stream: Id, _mode: u32) -> CUresult {
    in_context(|driver, context| {
        driver.running_stream(context, stream)?.capture = Some(Vec::new());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamEndCapture(stream: Id, out: Out<Id>) -> CUresult {
    in_context(|driver, context| {
        let nodes = driver.stream(context, stream)?.capture.take();
        let nodes = nodes
            .ok_or_else(|| Failure(CUDA_ERROR_ILLEGAL_STATE, "the stream is not being captured".into()))?;
        out.set(driver.graphs.add(Graph::new(nodes)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuLaunchHostFunc(
    stream: Id,
    function: unsafe extern "C" fn(*mut c_void),
    data: *mut c_void,
) -> CUresult {
    in_context(|driver, context| {
        driver.submit(context, stream, Work::Host(function, data.expose_provenance()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventCreate(out: Out<Id>, _flags: u32) -> CUresult {
    in_context(|driver, _| out.set(driver.events.add(Event::default())))
}

#[unsafe(no_mangle)]
extern "C" fn cuEventRecord(event: Id, stream: Id) -> CUresult {
    in_context(|driver, context| {
        *driver.events.get(event)? = Event { point: Some(driver.end_of(context, stream)?), queries: 0 };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventQuery(event: Id) -> CUresult {
    in_context(|driver, _| {
        let event = driver.events.get(event)?;
        let Some((stream, end)) = event.point else { return Ok(()) };
        event.queries += 1;
        let is_ready = event.queries >= QUERIES_UNTIL_READY || driver.streams.get(stream)?.done >= end;
        require(is_ready, CUDA_ERROR_NOT_READY, "device not ready")?;
        driver.run_until((stream, end))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventSynchronize(event: Id) -> CUresult {
    in_context(|driver, _| driver.events.get(event)?.point.map_or(Ok(()), |point| driver.run_until(point)))
}
