//! Tables for people.

use offlink_link::diagnostic::printable;

/// A table; nothing if it has no rows. A heading that starts with `>` is that of a column of numbers.
pub fn aligned<const N: usize>(
    headings: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let first = headings.map(|heading| heading.trim_prefix('>').to_owned());
    let rows: Vec<_> = [first].into_iter().chain(rows).collect();
    if rows.len() == 1 {
        return String::new();
    }
    // The last column holds the user's names, which may be of any length.
    let widths: Vec<usize> = (0..N - 1)
        .map(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0))
        .collect();
    let mut table = String::new();
    for row in &rows {
        let mut line = String::new();
        for ((&width, cell), heading) in widths.iter().zip(row).zip(headings) {
            if heading.starts_with('>') {
                line += &format!("  {cell:>width$}");
            } else {
                line += &format!("  {cell:width$}");
            }
        }
        line += &format!("  {}", row[N - 1]);
        table += &printable(line.trim_end());
        table.push('\n');
    }
    table
}
