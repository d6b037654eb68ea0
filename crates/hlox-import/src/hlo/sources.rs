//! Finds the user's source line in an instruction's metadata, and the tables that it refers to.

use std::sync::Arc;

use hlox_ir::Location;
use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::text::Scanner;

/// The innermost position of each stack frame, by its number.
#[derive(Default)]
pub struct Frames(FxHashMap<usize, Location>);

#[derive(Default)]
pub struct Metadata {
    pub op_name: Option<String>,
    pub location: Option<Location>,
}

/// A record such as `{line=3 file="a.py"}`.
#[derive(Default)]
struct Record<'a> {
    numbers: Vec<(&'a str, usize)>,
    strings: Vec<(&'a str, String)>,
}

impl<'a> Record<'a> {
    fn read(input: &mut Scanner<'a>) -> Result<Self> {
        let mut record = Self::default();
        input.expect("{")?;
        while !input.eat("}") {
            let key = input.key()?;
            match input.peek() {
                b'0'..=b'9' => record.numbers.push((key, input.size()?)),
                b'"' => record.strings.push((key, text(input)?)),
                _ => input.skip_value()?,
            }
            input.eat(",");
        }
        Ok(record)
    }

    fn number(&self, key: &str) -> usize {
        self.numbers.iter().find(|field| field.0 == key).map_or(0, |field| field.1)
    }

    fn string(&self, key: &str) -> Option<&str> {
        self.strings.iter().find(|field| field.0 == key).map(|field| &*field.1)
    }

    fn location(&self, file: Arc<str>, [line, column]: [&str; 2]) -> Location {
        Location::new(file, self.number(line) as u32, self.number(column) as u32)
    }
}

fn text(input: &mut Scanner) -> Result<String> {
    Ok(String::from_utf8_lossy(&input.escaped_string()?).into_owned())
}

/// The numbered rows under `title`, if that is next. A row that gives nothing is left out.
fn table<'a, T>(
    input: &mut Scanner<'a>,
    title: &str,
    row: impl Fn(&mut Scanner<'a>) -> Result<Option<T>>,
) -> Result<FxHashMap<usize, T>> {
    let mut rows = FxHashMap::default();
    if input.keyword(title) {
        while input.peek().is_ascii_digit() {
            let number = input.size()?;
            rows.extend(row(input)?.map(|row| (number, row)));
        }
    }
    Ok(rows)
}

impl Frames {
    pub fn read(input: &mut Scanner) -> Result<Self> {
        let files = table(input, "FileNames", |input| Ok(Some(Arc::<str>::from(text(input)?))))?;
        table(input, "FunctionNames", |input| input.raw_string().map(|_| None::<()>))?;
        let positions = table(input, "FileLocations", |input| {
            let record = Record::read(input)?;
            let file = files.get(&record.number("file_name_id"));
            Ok(file.map(|file| record.location(file.clone(), ["line", "column"])))
        })?;
        let records = table(input, "StackFrames", |input| Record::read(input).map(Some))?;
        // XLA prints a parent's number one too high, so the first frame seems to be its own.
        let excess = records.get(&1).map_or(0, |first| first.number("parent_frame_id"));
        let mut frames = FxHashMap::<usize, Location>::default();
        for (number, record) in (1..).map_while(|number| Some((number, records.get(&number)?))) {
            let own = positions.get(&record.number("file_location_id")).cloned().unwrap_or_default();
            let outer = frames.get(&record.number("parent_frame_id").saturating_sub(excess));
            frames.insert(number, own.within(outer.cloned().unwrap_or_default()));
        }
        Ok(Self(frames))
    }

    /// Newer text refers to a frame, and older text spells the position out.
    pub fn metadata(&self, input: &mut Scanner) -> Result<Metadata> {
        let record = Record::read(input)?;
        let spelt =
            || Some(record.location(record.string("source_file")?.into(), ["source_line", "source_column"]));
        let location = self.0.get(&record.number("stack_frame_id")).cloned().or_else(spelt);
        let op_name = record.string("op_name");
        let location = location.map(|location| location.named(op_name.unwrap_or_default().as_bytes()));
        Ok(Metadata { op_name: op_name.map(Into::into), location })
    }
}
