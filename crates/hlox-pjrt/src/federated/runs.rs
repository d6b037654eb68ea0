//! Runs plans on the caller's memory and callbacks. Each callback sets `done`, or else the run stops.

use hlox::fed::{Clients, Error, Form, OnClient, Placement, Plan, Poll, Remote, Run, Stacked, Visitor};
use hlox::{Memory, Signature, Tensor, TensorType, TensorView};

use super::{Bytes, Status, answer, items, stoppable};

/// The most that one call of `load` is asked for, unless one client is larger.
const LOADED_BYTES: usize = 1 << 20;

/// Fills row `i` of each leaf's buffer with the client at `positions[i]`, or sets `dropped[i]`.
type Load = extern "C" fn(
    positions: *const usize,
    count: usize,
    buffers: *const *mut u8,
    dropped: *mut u8,
    done: &mut bool,
);

/// The client parameters, as leaves in order.
#[repr(C)]
struct Cohort {
    count: usize,
    /// For each leaf, a dense array with a row for each client; or null to use `load`.
    stacked: *const *const u8,
    /// The row of each position in `stacked`, or null if they are the same.
    rows: *const usize,
    load: Option<Load>,
}

/// See [`Remote`]. `collect` passes its argument and the block's bytes to [`hlox_fed_reply`].
#[derive(Clone, Copy)]
#[repr(C)]
struct Engine {
    window: usize,
    begin: extern "C" fn(job: *const u8, length: usize, done: &mut bool),
    submit: extern "C" fn(positions: *const usize, count: usize, done: &mut bool),
    collect: extern "C" fn(reply: &mut Vec<u8>, done: &mut bool),
}

/// See [`Run`].
#[repr(C)]
struct RunOptions<'a> {
    workers: usize,
    block_size: usize,
    min_clients: usize,
    drop: *const usize,
    drop_count: usize,
    progress: i32,
    remote: Option<&'a Engine>,
    on_client: Option<extern "C" fn(position: usize, leaves: *const *const u8, done: &mut bool)>,
    poll: Option<extern "C" fn(done: &mut bool)>,
}

fn call_back(callback: impl FnOnce(&mut bool)) -> Result<(), Error> {
    let mut done = false;
    callback(&mut done);
    if done { Ok(()) } else { Err(Error::Stopped("a callback stopped the run".into())) }
}

impl Remote for Engine {
    fn window(&self) -> usize {
        self.window
    }

    fn begin(&mut self, job: &[u8]) -> Result<(), Error> {
        call_back(|done| (self.begin)(job.as_ptr(), job.len(), done))
    }

    fn submit(&mut self, positions: &[usize]) -> Result<(), Error> {
        call_back(|done| (self.submit)(positions.as_ptr(), positions.len(), done))
    }

    fn collect(&mut self) -> Result<Vec<u8>, Error> {
        let mut reply = Vec::new();
        call_back(|done| (self.collect)(&mut reply, done))?;
        Ok(reply)
    }
}

/// Clients that a callback loads, many at a time, since entering Python is slow.
struct Called {
    count: usize,
    /// There is none if the clients have no data, or are only counted here.
    load: Option<Load>,
}

impl Clients for Called {
    fn count(&self) -> usize {
        self.count
    }

    fn visit(&self, data: &Signature, positions: &[usize], visitor: &mut Visitor) -> Result<(), Error> {
        let lengths: Vec<_> = data.parameters().iter().map(TensorType::bytes).collect();
        let most = (LOADED_BYTES / lengths.iter().sum::<usize>().max(1)).min(positions.len()).max(1);
        let buffers = lengths.iter().map(|length| Memory::new(most * length)).collect::<Result<Vec<_>, _>>();
        let mut buffers = buffers.map_err(hlox::Error::from)?;
        for piece in positions.chunks(most) {
            let mut dropped = vec![0; piece.len()];
            let starts: Vec<_> = buffers.iter_mut().map(|buffer| buffer.as_mut_ptr()).collect();
            call_back(|done| match self.load {
                Some(load) => load(piece.as_ptr(), piece.len(), starts.as_ptr(), dropped.as_mut_ptr(), done),
                None => *done = lengths.is_empty(),
            })?;
            for (row, dropped) in dropped.into_iter().enumerate() {
                let leaves: Vec<_> = buffers
                    .iter()
                    .zip(&lengths)
                    .map(|(buffer, &length)| &buffer[row * length..][..length])
                    .collect();
                visitor((dropped == 0).then_some(&leaves))?;
            }
        }
        Ok(())
    }
}

/// # Safety
/// `starts` must point to the start of an array of each of `types`.
unsafe fn views<'a>(
    starts: *const *const u8,
    types: &[TensorType],
) -> Result<Vec<TensorView<'a>>, hlox::Error> {
    // SAFETY: the caller promises the list and its arrays.
    unsafe {
        items(starts, types.len())
            .iter()
            .zip(types)
            .map(|(&start, ty)| TensorView::from_bytes(ty.clone(), items(start, ty.bytes())))
            .collect()
    }
}

impl Cohort {
    /// # Safety
    /// The pointers must be as the fields say, for the client parameters of `plan`.
    unsafe fn clients(&self, plan: &Plan) -> Result<Box<dyn Clients + '_>, Error> {
        let leaves = plan.client_signature().parameters();
        if self.stacked.is_null() || leaves.is_empty() {
            return Ok(Box::new(Called { count: self.count, load: self.load }));
        }
        // SAFETY: there is a row for each client.
        let rows = (!self.rows.is_null()).then(|| unsafe { items(self.rows, self.count) });
        let height = rows.and_then(|rows| rows.iter().max()).map_or(self.count, |last| last + 1);
        let types: Vec<_> =
            leaves.iter().map(|ty| ty.with_dims(&[&[height], &ty.dims[..]].concat())).collect();
        // SAFETY: each array has at least the rows that are named.
        let stacked = Stacked::new(unsafe { views(self.stacked, &types) }?)?;
        Ok(Box::new(match rows {
            Some(rows) => stacked.select(rows)?,
            None => stacked,
        }))
    }
}

/// `inputs` has an array for each server parameter, and `outputs` room for each server result. It answers
/// with the report, as JSON. With a remote engine, only the count of `cohort` is read.
#[unsafe(no_mangle)]
unsafe extern "C" fn hlox_fed_run(
    plan: &Plan,
    inputs: *const *const u8,
    outputs: *const *mut u8,
    cohort: &Cohort,
    options: &RunOptions,
    out: &mut Bytes,
) -> Status {
    answer(out, || {
        let mut remote = options.remote.copied();
        let mut poll = options.poll.map(|poll| move || call_back(|done| poll(done)));
        let mut on_client = options.on_client.map(|on_client| {
            move |position, results: &[Tensor]| {
                let leaves: Vec<_> = results.iter().map(|result| result.bytes().as_ptr()).collect();
                call_back(|done| on_client(position, leaves.as_ptr(), done))
            }
        });
        let clients = match remote {
            Some(_) => Box::new(Called { count: cohort.count, load: None }),
            // SAFETY: the caller promises the cohort.
            None => unsafe { cohort.clients(plan) }?,
        };
        let run = Run {
            workers: options.workers,
            block_size: options.block_size,
            min_clients: options.min_clients,
            // SAFETY: the caller promises the array.
            drop: unsafe { items(options.drop, options.drop_count) },
            progress: options.progress != 0,
            remote: remote.as_mut().map(|remote| remote as &mut dyn Remote),
            on_client: on_client.as_mut().map(|on_client| on_client as &mut OnClient),
            poll: poll.as_mut().map(|poll| poll as &mut Poll),
        };
        // SAFETY: the caller promises the inputs.
        let inputs = unsafe { views(inputs, plan.server_signature().parameters()) }?;
        let (results, report) = stoppable(|| plan.run(&inputs, &*clients, run))?;
        let declared = Form::placed(&plan.form().results, Placement::Server).map(|port| &port.ty);
        assert!(results.iter().map(Tensor::ty).eq(declared), "the plan's results are not as it declares");
        for (position, result) in results.iter().enumerate().filter(|(_, result)| !result.bytes().is_empty())
        {
            // SAFETY: the caller promises room for each declared result, and the result is the library's own.
            unsafe {
                outputs
                    .add(position)
                    .read()
                    .copy_from_nonoverlapping(result.bytes().as_ptr(), result.bytes().len())
            };
        }
        Ok(serde_json::to_vec(&report).expect("every key is a string"))
    })
}

/// Runs one block of a job. `cohort` holds just the clients at `positions`. It answers with the reply.
#[unsafe(no_mangle)]
unsafe extern "C" fn hlox_fed_run_block(
    plan: &Plan,
    job: *const u8,
    length: usize,
    positions: *const usize,
    cohort: &Cohort,
    out: &mut Bytes,
) -> Status {
    // SAFETY: the caller promises both arrays and the cohort.
    answer(out, || unsafe {
        plan.run_block(items(job, length), items(positions, cohort.count), &*cohort.clients(plan)?)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hlox_fed_reply(reply: &mut Vec<u8>, bytes: *const u8, length: usize) {
    // SAFETY: the caller promises the array.
    *reply = unsafe { items(bytes, length) }.to_vec();
}
