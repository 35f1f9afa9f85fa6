//! Constants for what `#[derive(Data)]` writes.

pub const fn total_size(sizes: &[Option<usize>]) -> Option<usize> {
    let (mut total, mut index) = (0, 0);
    while index < sizes.len() {
        let Some(size) = sizes[index] else { return None };
        (total, index) = (total + size, index + 1);
    }
    Some(total)
}

pub const fn enum_size(tag: usize, variants: &[Option<usize>]) -> Option<usize> {
    let (mut largest, mut index) = (0, 0);
    while index < variants.len() {
        let Some(size) = variants[index] else { return None };
        (largest, index) = (if size > largest { size } else { largest }, index + 1);
    }
    Some(tag + largest)
}

pub const fn padding(whole: Option<usize>, tag: usize, variant: Option<usize>) -> usize {
    match (whole, variant) {
        (Some(whole), Some(variant)) => whole - tag - variant,
        _ => 0,
    }
}

/// For each number, how many are smaller.
pub const fn ranks<const N: usize>(numbers: [i128; N]) -> [u64; N] {
    let mut ranks = [0; N];
    let (mut index, mut ascending) = (0, true);
    while index < N {
        ranks[index] = index as u64;
        ascending &= index == 0 || numbers[index - 1] < numbers[index];
        index += 1;
    }
    // The compiler refuses a long computation, so the usual enum is spared this one.
    let mut pair = 0;
    while !ascending && pair < N * N {
        let (first, second) = (pair / N, pair % N);
        if first < second && numbers[first] > numbers[second] {
            (ranks[first], ranks[second]) = (ranks[first] + 1, ranks[second] - 1);
        }
        pair += 1;
    }
    ranks
}
