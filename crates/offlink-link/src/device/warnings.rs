//! Which warnings of a job's pieces the whole link would give too.

use bstr::ByteSlice;
use foldhash::HashSet;

/// The first line of `warnings` that may be due to the cut, as LLVM's about `__shared__` memory can be.
pub fn first_in_doubt(warnings: &[u8], hides_values: bool) -> Option<&[u8]> {
    warnings.lines().find(|line| !is_about_the_code(line, hides_values))
}

/// ptxas speaks of single functions, and nvlink sees all pieces. A loop that LLVM could not unroll or
/// vectorise is the same loop in any piece, unless the cut hides a value that may be its bound.
fn is_about_the_code(line: &[u8], hides_values: bool) -> bool {
    let continues_a_message = line.first().is_none_or(u8::is_ascii_whitespace);
    continues_a_message
        || line.starts_with(b"ptxas ")
        || line.starts_with(b"nvlink ")
        || line.contains_str(": loop not ") && !hides_values
}

/// Each piece with a copy of a function has repeated its warnings.
pub fn without_repeats(warnings: &[u8]) -> Vec<u8> {
    let (mut kept, mut seen) = (Vec::new(), HashSet::default());
    for line in warnings.lines_with_terminator() {
        if !line.contains_str("warning") || seen.insert(line) {
            kept.extend(line);
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_warning_is_shown_once_and_a_report_in_full() {
        let report = "ptxas info : f\n    0 bytes stack frame\n";
        let warning = "ptxas warning : f is slow\n";
        let of_pieces = [warning, report, warning, report].concat();
        assert_eq!(first_in_doubt(of_pieces.as_bytes(), true), None);
        assert_eq!(
            without_repeats(of_pieces.as_bytes()),
            [warning, report, report].concat().as_bytes()
        );
    }
}
