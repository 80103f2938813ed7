//! The processor's arithmetic peak, from independent chains of full-width fused multiply-adds.

use std::time::Instant;

/// Runs the chains for some tens of milliseconds, and returns their flops.
pub type Chains = fn() -> usize;

/// The chains of the widest registers that this processor has, if it has AVX2 or AVX-512.
#[cfg(target_arch = "x86_64")]
pub fn chains(precision: &str) -> Option<Chains> {
    use std::arch::x86_64::*;
    use std::hint::black_box;

    /// Enough to hide the latency of two pipes; with two constants they fit 16 registers.
    const CHAINS: usize = 12;
    const STEPS: usize = 1 << 24;

    macro_rules! chains {
        ($feature:tt, $lanes:literal, $splat:ident, $fma:ident) => {{
            #[target_feature(enable = $feature)]
            fn run() -> usize {
                let (a, b) = black_box(($splat(0.5), $splat(1.0)));
                let mut chains = black_box([b; CHAINS]);
                for _ in 0..STEPS {
                    for x in &mut chains {
                        *x = $fma(*x, a, b);
                    }
                }
                black_box(chains);
                2 * $lanes * CHAINS * STEPS
            }
            // SAFETY: the function is handed out only if the processor has its feature.
            let checked: Chains = || unsafe { run() };
            is_x86_feature_detected!($feature).then_some(checked)
        }};
    }
    if precision == "double" {
        let widest = chains!("avx512f", 8, _mm512_set1_pd, _mm512_fmadd_pd);
        widest.or(chains!("fma", 4, _mm256_set1_pd, _mm256_fmadd_pd))
    } else {
        let widest = chains!("avx512f", 16, _mm512_set1_ps, _mm512_fmadd_ps);
        widest.or(chains!("fma", 8, _mm256_set1_ps, _mm256_fmadd_ps))
    }
}

/// The peak is measured on x86-64 only.
#[cfg(not(target_arch = "x86_64"))]
pub fn chains(_precision: &str) -> Option<Chains> {
    None
}

/// The GFLOP/s of all threads together, as the median of five batches.
pub fn gflops(chains: Chains, threads: usize) -> f64 {
    let mut batches = [(); 5].map(|()| {
        let start = Instant::now();
        let flops: usize = std::thread::scope(|scope| {
            let running: Vec<_> =
                (0..threads).map(|thread| scope.spawn(move || pinned(thread, chains))).collect();
            running.into_iter().map(|thread| thread.join().expect("chains do not panic")).sum()
        });
        1e-9 * flops as f64 / start.elapsed().as_secs_f64()
    });
    batches.sort_by(f64::total_cmp);
    batches[2]
}

/// Runs the chains on a core of their own. Two threads on one would halve the peak, and flatter us.
fn pinned(thread: usize, chains: Chains) -> usize {
    #[cfg(target_os = "linux")]
    // SAFETY: sets of zeros are valid, the calls are told their size, and the cores lie in them.
    unsafe {
        let [mut allowed, mut own]: [libc::cpu_set_t; 2] = std::mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&allowed), &mut allowed);
        let cores = (0..libc::CPU_SETSIZE as usize).filter(|&core| libc::CPU_ISSET(core, &allowed));
        cores.skip(thread).take(1).for_each(|core| libc::CPU_SET(core, &mut own));
        libc::sched_setaffinity(0, size_of_val(&own), &own);
    }
    chains()
}
