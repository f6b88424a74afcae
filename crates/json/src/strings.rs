//! Finds the end of a JSON string, 64 bytes at a time.
//!
//! Most of a tool's result is one long string, often holding JSON itself. serde_json stops at every
//! escape in it, which took longer than all the rest of a call.

use wide::u8x16;

const BLOCK: usize = 64;
const ODD_BITS: u64 = 0xaaaa_aaaa_aaaa_aaaa;

/// The position of the quote that closes a string whose contents start at `from`, if they are valid.
pub(crate) fn end_of_string(bytes: &[u8], from: usize) -> Option<usize> {
    // Keys and most values are short and plain.
    if let Some(first) = bytes.get(from..)?.first_chunk() {
        let lane = u8x16::from_array(*first);
        let stops = (equal(lane, b'"') | equal(lane, b'\\') | control(lane)).to_bitmask();
        let at = stops.trailing_zeros() as usize;
        if first.get(at) == Some(&b'"') {
            return Some(from + at);
        }
    }
    let (mut start, mut carry) = (from, 0);
    loop {
        let rest = bytes.get(start..)?;
        let mut padded = [0; BLOCK];
        let block = rest.first_chunk().unwrap_or_else(|| {
            padded.iter_mut().zip(rest).for_each(|(slot, byte)| *slot = *byte);
            &padded
        });
        let (quotes, backslashes) =
            (bits(block, |lane| equal(lane, b'"')), bits(block, |lane| equal(lane, b'\\')));
        let escaped = escaped(backslashes, &mut carry);
        let ends = quotes & !escaped;
        let inside = ends.wrapping_sub(1) & !ends;
        // The padding is a control character too, so a string that never ends stops here.
        if bits(block, control) & inside != 0 {
            return None;
        }
        let mut unusual = escaped & inside & !(quotes | backslashes);
        if unusual != 0 {
            unusual &= !bits(block, |lane| equal(lane, b'n') | equal(lane, b't'));
        }
        while unusual != 0 {
            match bytes.get(start + unusual.trailing_zeros() as usize..)? {
                [b'/' | b'b' | b'f' | b'r', ..] => {}
                [b'u', digits @ ..] if digits.get(..4)?.iter().all(u8::is_ascii_hexdigit) => {}
                _ => return None,
            }
            unusual &= unusual - 1;
        }
        if ends != 0 {
            return Some(start + ends.trailing_zeros() as usize);
        }
        start += BLOCK;
    }
}

/// The bytes that follow an odd run of backslashes. `carry` says whether the next block's first does.
///
/// Subtracting makes each run carry into the byte after it, flipping the alternating bits on the
/// way if the run began on an odd one (Langdale and Lemire, "Parsing gigabytes of JSON per second").
fn escaped(backslashes: u64, carry: &mut u64) -> u64 {
    let starters = backslashes & !*carry;
    let parity = ((starters << 1) | ODD_BITS).wrapping_sub(starters) ^ ODD_BITS;
    let escaped = parity ^ (backslashes | *carry);
    *carry = (parity & backslashes) >> (BLOCK - 1);
    escaped
}

/// One bit for each byte of the block that passes `test`.
fn bits(block: &[u8; BLOCK], test: impl Fn(u8x16) -> u8x16) -> u64 {
    let lanes = block.as_chunks().0.iter().enumerate();
    lanes.fold(0, |bits, (index, lane)| {
        bits | u64::from(test(u8x16::from_array(*lane)).to_bitmask()) << (16 * index)
    })
}

fn equal(lane: u8x16, byte: u8) -> u8x16 {
    lane.simd_eq(u8x16::splat(byte))
}

fn control(lane: u8x16) -> u8x16 {
    equal(lane & u8x16::splat(0xe0), 0)
}
