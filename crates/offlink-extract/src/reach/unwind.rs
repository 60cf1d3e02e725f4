//! Divides the relocations of `.eh_frame` among its records.
//!
//! A record for one function (an FDE) refers first to that function, which it does not keep, and then
//! to the function's exception table. A common record (a CIE) refers to a personality routine.

use object::read::elf::Crel;

/// The relocations of one record.
pub(super) enum Record<'a> {
    Common(&'a [Crel]),
    Function { function: &'a Crel, others: &'a [Crel] },
}

/// The size of a record's length, and of the field after it that is 0 in a common record.
const FIELD: u64 = 4;

/// `relocations` are in the order of their offsets. `None` if `data` is not a list of records.
pub(super) fn records<'a>(data: &[u8], mut relocations: &'a [Crel]) -> Option<Vec<Record<'a>>> {
    let field = |at: u64| Some(u32::from_le_bytes(*data.get(at as usize..)?.first_chunk()?));
    let (mut records, mut start) = (Vec::new(), 0);
    while !relocations.is_empty() {
        let end = start + FIELD + u64::from(field(start)?);
        if end > data.len() as u64 {
            return None;
        }
        let count = relocations.iter().take_while(|it| it.r_offset < end).count();
        let own = relocations.split_off(..count)?;
        records.push(match own {
            [function, others @ ..]
                if field(start + FIELD)? != 0 && function.r_offset == start + 2 * FIELD =>
            {
                Record::Function { function, others }
            }
            _ => Record::Common(own),
        });
        start = end;
    }
    Some(records)
}
