//! Leagues of teams, whose members meet at barriers and share two levels of scratch.
//!
//! On a GPU a team is a block: level 0 is its shared memory, and level 1 is its slot in the
//! stream's scratch. On the CPU a team runs on one thread, phase by phase over its members, with
//! level 0 private to that thread and level 1 as on the GPU. Scratch starts with unspecified
//! content, and belongs to one team from its first phase to its last.

use std::hash::Hash;
use std::sync::atomic::AtomicU64;

use super::cuda::Gpu;
use super::driver::{Address, Grid, Handle};
use super::{Buffer, Device, Error, Result, Stream};
use crate::math::simd::Level;

/// The most members of a team: the threads of a block.
const MAX_MEMBERS: usize = 1024;

/// The most words of level 0: the 48 KiB that a block may declare.
const MAX_SHARED_WORDS: usize = 6144;

/// The most blocks of a grid.
const MAX_BLOCKS: usize = i32::MAX as usize;

/// Slots of level 1 start on 128 bytes, so that no two teams share a cache line.
const LINE_WORDS: usize = 16;

/// The extents of a team launch. Scratch is counted in 64-bit words for each team.
#[derive(Clone, Copy, Debug)]
pub struct League {
    /// The number of teams.
    pub teams: usize,
    /// The members of each, from 1 to 1024.
    pub team_size: usize,
    /// Level 0, up to 6144 words.
    pub shared_words: usize,
    /// Level 1.
    pub scratch_words: usize,
}

/// One team on the CPU. A loop over `0..size` is a phase, and its end is a barrier.
#[non_exhaustive]
pub struct Team<'a> {
    /// The team's number in the league.
    pub rank: usize,
    /// The number of teams.
    pub teams: usize,
    /// The number of members.
    pub size: usize,
    /// Level-0 scratch.
    pub shared: &'a mut [u64],
    /// Level-1 scratch.
    pub scratch: &'a mut [u64],
    /// The words of the launch's buffers, which all teams share.
    pub buffers: &'a [&'a [AtomicU64]],
    /// The launch's parameters.
    pub parameters: &'a [u64],
    /// The SIMD instructions of the device.
    pub(crate) level: Level,
}

/// What each team of a league does, once in CUDA and once in Rust.
#[derive(Clone, Copy)]
pub struct TeamKernel {
    name: &'static str,
    cuda: &'static str,
    cpu: fn(Team<'_>),
}

impl TeamKernel {
    /// `cuda` defines `INLINE void body(const Team& team)`, which every member runs. That `Team`
    /// has the fields of [`Team`], with pointers for slices, and also `member`, `shared_words`,
    /// `scratch_words` and `barrier()`.
    ///
    /// # Safety
    /// `name` is an identifier. In every launch, the CUDA body touches only the scratch, buffers
    /// and parameters that it is given, and all members of a team reach the same barriers.
    pub const unsafe fn new(name: &'static str, cuda: &'static str, cpu: fn(Team<'_>)) -> Self {
        Self { name, cuda, cpu }
    }

    /// Queues the league on `stream`. Any thread may launch on any stream.
    pub fn launch(
        &self,
        stream: &Stream,
        league: League,
        buffers: &mut [&mut Buffer],
        parameters: &[u64],
    ) -> Result<()> {
        self.launch_with(None, stream, league, buffers, parameters)
    }

    /// As [`TeamKernel::launch`], for a kernel of the physics. It is compiled for the league's team
    /// size, with the CUDA text `constants` before its body, and must also work with teams of one.
    /// On the CPU it runs on the device's own threads.
    ///
    /// # Safety
    /// With these constants, the body keeps the promise of [`TeamKernel::new`].
    pub(crate) unsafe fn launch_specialised(
        &self,
        constants: &str,
        stream: &Stream,
        league: League,
        buffers: &mut [&mut Buffer],
        parameters: &[u64],
    ) -> Result<()> {
        self.launch_with(Some(constants), stream, league, buffers, parameters)
    }

    fn launch_with(
        &self,
        constants: Option<&str>,
        stream: &Stream,
        league: League,
        buffers: &mut [&mut Buffer],
        parameters: &[u64],
    ) -> Result<()> {
        let device = stream.device();
        let League { teams, team_size, shared_words, scratch_words } = league;
        let fits = (1..=MAX_MEMBERS).contains(&team_size) && shared_words <= MAX_SHARED_WORDS;
        if !fits || scratch_words >= 1 << 40 {
            return Err(Error::League { team_size, shared_words, scratch_words });
        }
        if teams == 0 {
            return Ok(());
        }
        let stride = scratch_words.next_multiple_of(LINE_WORDS);
        let slots = slots(device, league, stride);

        let lengths: Vec<_> = buffers.iter().map(|buffer| buffer.bytes() / 8).collect();
        let views = buffers.iter_mut().map(|buffer| buffer.device_mut(stream));
        let views = views.collect::<Result<Vec<_>>>()?;
        let buffers: Vec<_> = views.iter().map(|view| view.address()).zip(lengths).collect();
        let run = |scratch| {
            let launch = Launch {
                kernel: self,
                constants,
                league,
                slots,
                scratch,
                stride,
                buffers,
                parameters,
            };
            match device.cuda() {
                Some(gpu) => launch.on_gpu(gpu, stream),
                None => launch.on_cpu(device),
            }
        };
        if stride == 0 {
            return run(std::ptr::dangling::<u64>() as Address);
        }
        stream.with_scratch(8 * stride * slots, run)
    }
}

/// The teams that run at one time, if each takes `stride` words of level 1.
fn slots(device: &Device, league: League, stride: usize) -> usize {
    let running = match device.cuda() {
        Some(_) if stride == 0 => MAX_BLOCKS,
        // A multiprocessor holds up to 2048 threads, in up to 32 blocks.
        Some(gpu) => gpu.multiprocessors() * (2048 / league.team_size).min(32),
        None => device.threads(),
    };
    // Fewer teams at a time are better than scratch that evicts the fields.
    let affordable = device.capacity().and_then(|bytes| (bytes / 4).checked_div(8 * stride));
    running.min(league.teams).min(affordable.unwrap_or(usize::MAX)).max(1)
}

/// The launch of `kernels/team.cuh`. Its fields are as in [`Launch`].
pub(super) struct GpuLeague<'a> {
    pub league: League,
    pub slots: usize,
    pub scratch: Address,
    pub stride: usize,
    pub addresses: Vec<Address>,
    pub parameters: &'a [u64],
    /// Whether the kernel is compiled for the size of its teams.
    pub is_fixed: bool,
}

impl<'a> GpuLeague<'a> {
    /// A few teams of a fixed size, without scratch of level 1.
    pub fn without_buffers(league: League, parameters: &'a [u64]) -> Self {
        let slots = league.teams;
        let addresses = Vec::new();
        Self { league, slots, scratch: 0, stride: 0, addresses, parameters, is_fixed: true }
    }

    /// Queues the kernel whose `body` is defined by `source`, and returns it.
    ///
    /// # Safety
    /// All memory that the body touches is valid until it ends.
    pub unsafe fn launch(
        &self,
        gpu: &Gpu,
        stream: &Stream,
        name: &str,
        variant: &impl Hash,
        source: impl FnOnce() -> String,
    ) -> Result<Handle> {
        let League { teams, team_size, shared_words, scratch_words } = self.league;
        // The `Arguments` of `team.cuh`, whose last array has a length of its own in each kernel.
        let head =
            [teams, shared_words, scratch_words, self.stride, self.scratch, self.addresses.len()];
        let mut arguments: Vec<_> = head.iter().chain(&self.addresses).map(|&n| n as u64).collect();
        // An array in C++ cannot be empty.
        arguments.extend(self.parameters.iter().chain(&[0]));
        let words = arguments.len() - head.len();
        let capacity = shared_words.next_power_of_two().min(MAX_SHARED_WORDS);

        let name = format!("team_{name}");
        let fixed_size = if self.is_fixed { team_size } else { 0 };
        let kernel = gpu.kernel(&name, &(variant, fixed_size, capacity, words), || {
            let frame = include_str!("../../kernels/team.cuh");
            format!(
                "#define TEAM_KERNEL {name}\n#define SHARED_CAPACITY {capacity}\n\
                 #define WORDS {words}\n#define FIXED_SIZE {fixed_size}\n{frame}{}",
                source()
            )
        });
        let grid = Grid::new(self.slots, team_size);
        // SAFETY: the arguments are those of `team.cuh`, and the caller vouches for the rest.
        unsafe { gpu.launch(stream, kernel, grid, &arguments) }.map(|()| kernel)
    }
}

/// A league whose buffers are open and whose scratch is held.
struct Launch<'a> {
    kernel: &'a TeamKernel,
    /// Those of a specialised kernel.
    constants: Option<&'a str>,
    league: League,
    /// The teams that run at one time. Each slot strides over the league.
    slots: usize,
    scratch: Address,
    /// The words from one slot to the next.
    stride: usize,
    /// The address and the words of each.
    buffers: Vec<(Address, usize)>,
    parameters: &'a [u64],
}

impl Launch<'_> {
    fn on_gpu(&self, gpu: &Gpu, stream: &Stream) -> Result<()> {
        let Self { league, slots, scratch, stride, parameters, constants, .. } = *self;
        let addresses = self.buffers.iter().map(|&(address, _)| address).collect();
        let is_fixed = constants.is_some();
        let teams = GpuLeague { league, slots, scratch, stride, addresses, parameters, is_fixed };
        let TeamKernel { name, cuda: body, .. } = *self.kernel;
        let source = || format!("{}{body}", constants.unwrap_or_default());
        // SAFETY: the scratch holds a slot for each block, and the kernel's maker vouches for the body.
        let kernel = unsafe { teams.launch(gpu, stream, name, &(body, constants), source)? };
        // A user's own text may not compile, and this is the call that should say so.
        if is_fixed { Ok(()) } else { gpu.load(kernel) }
    }

    fn on_cpu(&self, device: &Device) -> Result<()> {
        let League { teams, team_size: size, shared_words, scratch_words } = self.league;
        // SAFETY: each buffer is open for writing, aligned, and borrowed by this launch alone.
        let words = |&(address, words): &(Address, usize)| unsafe {
            std::slice::from_raw_parts(address as *const AtomicU64, words)
        };
        let buffers = &self.buffers.iter().map(words).collect::<Vec<_>>();
        let level = device.level();
        let run = move |slot: usize| {
            let shared = &mut vec![0; shared_words];
            let start = (self.scratch + 8 * self.stride * slot) as *mut u64;
            // SAFETY: the stream's scratch is held until the launch ends, and slots are disjoint.
            let scratch = unsafe { std::slice::from_raw_parts_mut(start, scratch_words) };
            for rank in (slot..teams).step_by(self.slots) {
                let parameters = self.parameters;
                (self.kernel.cpu)(Team {
                    rank,
                    teams,
                    size,
                    shared,
                    scratch,
                    buffers,
                    parameters,
                    level,
                });
            }
        };
        if self.constants.is_some() {
            device.workers().split(self.slots, 1, &|slots| slots.for_each(run));
            return Ok(());
        }
        // The device's threads would run the launches of several streams in turn.
        std::thread::scope(|scope| {
            for slot in 1..self.slots {
                let thread = std::thread::Builder::new().spawn_scoped(scope, move || run(slot));
                thread.map_err(|cause| Error::Host {
                    what: "a thread for a team".into(),
                    cause: cause.to_string(),
                })?;
            }
            run(0);
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;
    use crate::math::simd::Level;
    use crate::testing::{Backend, has_real_gpu};

    const CUDA: &str = "INLINE void body(const Team& t) {
      for (u64 i = t.member; i < t.scratch_words; i += t.size) t.scratch[i] = t.rank + i;
      t.barrier();
      t.shared[t.member] = 0;
      for (u64 i = t.size - 1 - t.member; i < t.scratch_words; i += t.size) t.shared[t.member] += t.scratch[i];
      t.barrier();
      if (t.member == 0)
        for (unsigned m = 0; m < t.size; m++) t.buffers[0][t.rank] += t.parameters[0] * t.shared[m];
    }";

    fn cpu(team: Team<'_>) {
        team.scratch.iter_mut().zip(team.rank as u64..).for_each(|(word, n)| *word = n);
        for member in 0..team.size {
            team.shared[member] = team.scratch.iter().skip(member).step_by(team.size).sum();
        }
        let total: u64 = team.shared.iter().sum();
        team.buffers[0][team.rank].fetch_add(team.parameters[0] * total, Relaxed);
    }

    // SAFETY: the launches below give a word of level 0 to each member, and one result to each team.
    const SUM: TeamKernel = unsafe { TeamKernel::new("sum", CUDA, cpu) };

    #[test]
    fn threads_share_a_stream_whose_scratch_grows() {
        if !has_real_gpu() {
            let note = "skipped: running CUDA teams of more than one member, which needs a GPU\n";
            std::io::stderr().write_all(note.as_bytes()).unwrap();
        }
        let gpu_size = if has_real_gpu() { 96 } else { 1 };
        for (backend, team_size) in [(Backend::Cpu(Level::best()), 96), (Backend::Gpu, gpu_size)] {
            // The limit leaves fewer slots than teams.
            let (stream, teams) = (backend.open(Some(1 << 20)).stream(), 300);
            let sizes = [1, 100, 17, 1000, 4000];
            let work = |factor: u64| {
                let mut totals = Buffer::new(stream.device(), 8 * teams);
                for scratch_words in sizes {
                    let league =
                        League { teams, team_size, shared_words: team_size, scratch_words };
                    SUM.launch(&stream, league, &mut [&mut totals], &[factor]).unwrap();
                }
                let series = |rank| sizes.iter().map(|n| n * rank + n * (n - 1) / 2).sum::<usize>();
                let expected: Vec<_> =
                    (0..teams).map(|rank| factor * series(rank) as u64).collect();
                assert_eq!(bytemuck::cast_slice::<u8, u64>(&totals.host().unwrap()), expected);
            };
            std::thread::scope(|scope| {
                for factor in 1..4 {
                    scope.spawn(move || work(factor));
                }
            });
            stream.device().audit().unwrap();
        }
    }

    #[test]
    fn a_team_too_large_for_a_gpu_is_refused_on_the_cpu_too() {
        let stream = Backend::Cpu(Level::best()).open(None).stream();
        let league = League { teams: 1, team_size: 1025, shared_words: 0, scratch_words: 0 };
        let message = SUM.launch(&stream, league, &mut [], &[]).unwrap_err().to_string();
        assert!(message.contains("1025") && message.contains("1024"), "{message}");
    }
}
