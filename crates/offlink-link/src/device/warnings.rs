//! Which warnings of a job's pieces the whole link would give too.

use bstr::ByteSlice;
use foldhash::HashSet;
use offlink_plan::split::Doubts;

/// nvlink says this where only some files have `-lineinfo` or `-maxrregcount`.
const MIXED_OPTIONS: &str = "Some objects do not have";
/// What LLVM says of a function with LDS that, after inlining, no kernel of its module calls.
const UNCALLED_WITH_GROUP_MEMORY: &str = "local memory global used by non-kernel function";
/// What `ptxas -g` says of a piece without debug information, such as one of kernels that only trap.
const UNDESCRIBED: [&str; 2] = [".debug_abbrev section not found", ".debug_info section not found"];

/// What to show of the pieces' `warnings`. Fails with a line that only the whole link can judge.
pub fn of_whole_job(warnings: &[u8], doubts: Doubts) -> Result<Vec<u8>, Vec<u8>> {
    // Such a function is there only because it is exported, and never runs: other pieces call copies of their own.
    // The whole link says the same only if it happens to inline every call.
    let is_moot = |line: &&[u8]| {
        line.contains_str(UNCALLED_WITH_GROUP_MEMORY) && !doubts.strands_group_memory
            || UNDESCRIBED.iter().any(|words| line.contains_str(words))
                && doubts.has_debug_information
    };
    let warnings = bstr::concat(warnings.lines_with_terminator().filter(|line| !is_moot(line)));
    match first_in_doubt(&warnings, doubts.hides_values) {
        Some(line) => Err(line.into()),
        None if warnings.trim_ascii().is_empty() => Ok(Vec::new()),
        None => Ok(without_repeats(&warnings)),
    }
}

/// The first line of `warnings` that may be due to the cut, as LLVM's about `__shared__` memory can be.
fn first_in_doubt(warnings: &[u8], hides_values: bool) -> Option<&[u8]> {
    let mut is_in_remark = false;
    for line in warnings.lines() {
        let is_complaint = line.contains_str("warning:") || line.contains_str("error:");
        // A remark may go on for several lines, in any form.
        is_in_remark = !is_complaint && (is_in_remark || starts_a_remark(line));
        if !is_in_remark && !is_about_the_code(line, hides_values) {
            return Some(line);
        }
    }
    None
}

/// lld gives a remark no label, only its place: `FILE:LINE:COLUMN: `.
fn starts_a_remark(line: &[u8]) -> bool {
    let is_number = |field: &[u8]| !field.is_empty() && field.iter().all(u8::is_ascii_digit);
    let place = line.split_str(": ").next().unwrap_or_default();
    line.starts_with(b"remark: ") || place.rsplit_str(":").take(2).all(is_number)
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
fn without_repeats(warnings: &[u8]) -> Vec<u8> {
    let (mut kept, mut seen) = (Vec::new(), HashSet::default());
    for line in warnings.lines_with_terminator() {
        let may_repeat = line.contains_str("warning") || line.contains_str(MIXED_OPTIONS);
        if !may_repeat || seen.insert(line) {
            kept.extend(line);
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remark_is_not_in_doubt_and_hides_no_warning() {
        let remark = "k.hip:2:27: BasicBlock: \nS_ENDPGM: 1\n\n<unknown>:0:0:     VGPRs: 2\n";
        let warning = "ld.lld: warning: k.hip:3:1: local memory global used by non-kernel function";
        assert_eq!(first_in_doubt(remark.as_bytes(), true), None);
        let both = [remark, warning].concat();
        assert_eq!(first_in_doubt(both.as_bytes(), true), Some(warning.as_bytes()));
    }

    #[test]
    fn group_memory_that_a_kernel_reaches_is_no_cause_for_a_warning() {
        let warning =
            format!("ld.lld: warning: k.hip:3:1: in function f: {UNCALLED_WITH_GROUP_MEMORY}");
        let judge = |strands_group_memory| {
            let doubts = Doubts { strands_group_memory, ..Doubts::default() };
            of_whole_job(format!("{warning}\n\n").as_bytes(), doubts)
        };
        assert_eq!(judge(false), Ok(Vec::new()));
        assert_eq!(judge(true), Err(warning.as_bytes().into()));
    }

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
