//! Whether and how the bundler compresses, and the figures that `--verbose` prints.

use std::env;
use std::str::FromStr;
use std::time::{Duration, Instant};

use offlink_args::ToolLine;
use offlink_files::{keep, release};
use offlink_formats::Chunks;
use offlink_formats::compress::{self, Compressed};
use offlink_link::diagnostic::Result;

use crate::terminal::{print_messages, warn};

pub struct Compression {
    wanted: bool,
    level: i32,
    version: u16,
    verbose: bool,
}

impl Compression {
    /// An option wins over a variable.
    pub fn new(line: &ToolLine) -> Result<Self> {
        let level = match line.number("compression-level")? {
            Some(level) => level,
            None => variable("OFFLOAD_BUNDLER_COMPRESSION_LEVEL", |_| true)
                .unwrap_or(compress::DEFAULT_LEVEL),
        };
        let wanted = line.switch("compress").unwrap_or_else(|| is_on("OFFLOAD_BUNDLER_COMPRESS"));
        let is_written = |version: &u16| matches!(version, 2 | 3);
        let version = variable("COMPRESSED_BUNDLE_FORMAT_VERSION", is_written)
            .unwrap_or(compress::DEFAULT_VERSION);
        let verbose = line.switch("verbose").unwrap_or_else(|| is_on("OFFLOAD_BUNDLER_VERBOSE"));
        Ok(Self { wanted, level, version, verbose })
    }

    pub fn apply<'data>(&self, bundle: Chunks<'data>) -> Result<Chunks<'data>> {
        if !self.wanted {
            return Ok(bundle);
        }
        let start = Instant::now();
        let compressed = compress::compress(&bundle, self.level, self.version, release)?;
        if self.verbose {
            let duration = start.elapsed();
            let bytes = compressed.to_vec();
            let header = Compressed::parse(&bytes)?;
            let Compressed { version, method, total_size, plain_size, hash, packed } = header;
            let [total, plain, packed] =
                [total_size, plain_size, packed.len() as u64].map(with_commas);
            print_messages(format!(
                "Compressed bundle format version: {version}\n\
                 Total file size (including headers): {total} bytes\n\
                 Compression method used: {method}\nCompression level: {}\n\
                 Binary size before compression: {plain} bytes\n\
                 Binary size after compression: {packed} bytes\n\
                 {}Truncated MD5 hash: {hash:#018x}\n",
                self.level,
                rates(&header, "Compression", duration),
            ));
        }
        Ok(compressed)
    }

    /// What the compressed bundles at the start of `stored` hold, or else `stored`.
    pub fn undo(&self, stored: &'static [u8]) -> offlink_formats::Result<&'static [u8]> {
        let mut rest = stored;
        let mut all: Option<Vec<u8>> = None;
        while rest.starts_with(compress::MAGIC) {
            let start = Instant::now();
            let header = Compressed::parse(rest)?;
            let plain = header.decompress()?;
            if self.verbose {
                report_decompression(&header, &plain, start.elapsed());
            }
            match &mut all {
                Some(all) => all.extend(plain),
                None => all = Some(plain),
            }
            rest = &rest[header.total_size as usize..];
            rest = &rest[rest.iter().take_while(|&&byte| byte == 0).count()..];
        }
        let Some(mut all) = all else { return Ok(stored) };
        all.extend(rest);
        Ok(keep(all))
    }
}

fn report_decompression(header: &Compressed, plain: &[u8], duration: Duration) {
    let &Compressed { version, method, total_size, plain_size, hash, packed } = header;
    let [total, size, packed] = [total_size, plain_size, packed.len() as u64].map(with_commas);
    let real_hash = compress::hash(plain);
    print_messages(format!(
        "Compressed bundle format version: {version}\nTotal file size (from header): {total} bytes\n\
         Decompression method: {method}\nSize before decompression: {packed} bytes\n\
         Size after decompression: {size} bytes\n{}Stored hash: {hash:#018x}\n\
         Recalculated hash: {real_hash:#018x}\nHashes match: {}\n",
        rates(header, "Decompression", duration),
        if hash == real_hash { "Yes" } else { "No" },
    ));
}

fn rates(header: &Compressed, work: &str, duration: Duration) -> String {
    let rate = header.plain_size as f64 / header.packed.len() as f64;
    let speed = header.plain_size as f64 / bytesize::MIB as f64 / duration.as_secs_f64();
    format!(
        "Compression rate: {rate:.2}\nCompression ratio: {:.2}%\n{work} speed: {speed:.2} MB/s\n",
        100.0 / rate
    )
}

fn with_commas(number: u64) -> String {
    if number < 1000 {
        number.to_string()
    } else {
        format!("{},{:03}", with_commas(number / 1000), number % 1000)
    }
}

fn is_on(name: &str) -> bool {
    variable(name, |_: &String| true).is_some_and(|value| value == "1")
}

/// A bad value is left out with a warning.
fn variable<Value: FromStr>(name: &str, is_valid: impl Fn(&Value) -> bool) -> Option<Value> {
    if env::var_os("OFFLOAD_BUNDLER_IGNORE_ENV_VAR").is_some_and(|value| value == "1") {
        return None;
    }
    let text = env::var_os(name)?;
    let value = text.to_string_lossy().parse().ok().filter(is_valid);
    if value.is_none() {
        warn(format!("Invalid value for {name}: {}. Ignoring it.", text.display()));
    }
    value
}
