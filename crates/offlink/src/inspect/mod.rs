//! `offlink inspect`: the device code in any file, and what it adds to the file's size.

mod diff;
mod json;
mod options;
mod report;
mod table;

use std::path::Path;

use offlink_formats::Chunks;
use offlink_link::diagnostic::Result;
use offlink_link::files::{self, in_file};
use rayon::prelude::*;

pub use self::options::Options;
use self::report::Report;
use crate::terminal::{print, print_json};

pub fn run(options: &Options) -> Result<()> {
    if options.diff {
        return diff::run(options);
    }
    let reports: Vec<_> = options.files.par_iter().map(|path| Report::of(path, options)).collect();
    // Collected in two stages, so that the error does not depend on the threads' timing.
    let reports: Vec<Report> = reports.into_iter().collect::<Result<_>>()?;
    if let Some(directory) = &options.extract {
        extract(&reports, directory)?;
    }
    if options.json {
        print_json(&Vec::from_iter(reports.iter().map(json::File::of)));
    } else {
        let tables: Vec<_> = reports.iter().map(|report| table::of(report, options)).collect();
        print(tables.join("\n"));
    }
    Ok(())
}

fn extract(reports: &[Report], directory: &Path) -> Result<()> {
    let mut outputs = indexmap::IndexMap::new();
    for report in reports {
        let contents: Vec<_> =
            report.images.par_iter().map(|found| found.image.checked_bytes()).collect();
        for (found, bytes) in report.images.iter().zip(contents) {
            let mut name = report.path.file_name().unwrap_or_default().to_owned();
            name.push(
                format!(".{}.{}.{}", found.number, found.image.target, found.content().extension)
                    .replace(':', "_"),
            );
            let bytes = bytes.map_err(|error| in_file(report.path)(found.blame(error)))?;
            let earlier = outputs.insert(directory.join(name), Chunks::from(bytes));
            if earlier.is_some() {
                return Err(in_file(report.path)(
                    "another input has the same name; extract them to two directories",
                ));
            }
        }
    }
    std::fs::create_dir_all(directory).map_err(in_file(directory))?;
    files::replace_all(outputs.iter().map(|(path, contents)| (path.as_path(), contents)))
}
