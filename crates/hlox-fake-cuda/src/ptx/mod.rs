//! Reads PTX into the simulator's code, by the definitions in NVIDIA's PTX ISA manual alone.
//!
//! It knows only the instructions that hlox emits, and refuses any other. What is wrong in a way that
//! `ptxas` reports, such as a register of the wrong type, is left to `ptxas`.

mod arithmetic;
mod convert;
mod instruction;
mod tokens;
mod types;

use std::ops::{Range, RangeInclusive};

use hlox_simulator::{Code, Operation, Register};
use rustc_hash::FxHashMap;

pub use tokens::statement_at;
use tokens::{Tokens, number};
use types::Type;

const MAX_THREADS: u32 = 1024;
/// A driver version, and the newest version of PTX that it reads.
const ISA_VERSIONS: [(usize, f32); 6] =
    [(13000, 9.0), (12080, 8.7), (12040, 8.4), (12030, 8.3), (12010, 8.1), (12000, 8.0)];

type Parsed<T = ()> = Result<T, String>;

/// A kernel, whose instructions' origins are positions in the text.
pub struct Entry {
    pub code: Code,
    /// Where each lies in the parameter space.
    pub parameters: Vec<Range<usize>>,
    /// The sizes of block that it takes.
    pub threads: RangeInclusive<u32>,
}

/// The kernels of a module, for a driver of `version` on a device of `capability`.
pub fn parse(text: &str, version: usize, capability: usize) -> Parsed<Vec<Entry>> {
    let mut tokens = Tokens::new(text);
    module(&mut tokens, version, capability).map_err(|reason| {
        let line = text[..tokens.previous].matches('\n').count() + 1;
        format!("line {line}, `{}`: {reason}", text.lines().nth(line - 1).unwrap_or_default().trim())
    })
}

fn module(tokens: &mut Tokens, version: usize, capability: usize) -> Parsed<Vec<Entry>> {
    tokens.expect(".version")?;
    let newest = ISA_VERSIONS.iter().find(|(driver, _)| *driver <= version).map_or(0.0, |&(_, isa)| isa);
    let isa = tokens.next()?.parse().ok().filter(|&isa: &f32| isa <= newest);
    let isa = isa.ok_or_else(|| format!("the driver reads PTX up to version {newest}"))?;
    let parameter_room = if isa < 8.1 { 4096 } else { 32764 };
    tokens.expect(".target")?;
    if !tokens.next()?.trim_start_matches("sm_").parse().is_ok_and(|target: usize| target <= capability) {
        return Err(format!("the device is an sm_{capability}"));
    }
    tokens.expect(".address_size")?;
    tokens.expect("64")?;
    let (mut entries, mut globals) = (Vec::new(), FxHashMap::default());
    while !tokens.peek().is_empty() {
        match (tokens.next()?, tokens.next()?) {
            (".visible", ".entry") => entries.push(Body::entry(tokens, globals.clone(), parameter_room)?),
            (".extern", ".func") => while tokens.next()? != ";" {},
            (".extern", ".shared") => {
                globals.insert(Variable::read(tokens)?.name, Symbol::Address(0));
                tokens.expect(";")?;
            }
            _ => return Err("unknown directive".to_owned()),
        }
    }
    Ok(entries)
}

struct Variable<'a> {
    name: &'a str,
    alignment: usize,
    bytes: usize,
}

impl<'a> Variable<'a> {
    fn read(tokens: &mut Tokens<'a>) -> Parsed<Self> {
        let alignment = if tokens.eat(".align") { Some(number(tokens.next()?)? as usize) } else { None };
        let element = Type::of(tokens.next()?.trim_start_matches('.'))?.bytes();
        let (name, mut count) = (tokens.next()?, 1);
        if tokens.eat("[") && !tokens.eat("]") {
            count = number(tokens.next()?)? as usize;
            tokens.expect("]")?;
        }
        Ok(Self { name, alignment: alignment.unwrap_or(element), bytes: count * element })
    }

    /// Where it lies if it comes after `used` bytes.
    fn after(&self, used: usize) -> Range<usize> {
        let start = used.next_multiple_of(self.alignment);
        start..start + self.bytes
    }
}

#[derive(Clone, Copy)]
enum Symbol {
    /// A register of so many bits, or the argument of a call.
    Register(Register, u32),
    /// A variable's offset in its own space.
    Address(usize),
}

/// A kernel that is being read.
struct Body<'a, 't> {
    tokens: &'t mut Tokens<'a>,
    code: Code,
    symbols: FxHashMap<&'a str, Symbol>,
    /// The bits and the count of the registers whose names have each prefix.
    families: FxHashMap<&'a str, (u32, u64)>,
    constants: FxHashMap<u64, Register>,
    labels: FxHashMap<&'a str, usize>,
    jumps: Vec<(usize, &'a str)>,
}

impl<'a, 't> Body<'a, 't> {
    fn entry(
        tokens: &'t mut Tokens<'a>,
        mut symbols: FxHashMap<&'a str, Symbol>,
        parameter_room: usize,
    ) -> Parsed<Entry> {
        let code = Code { name: tokens.next()?.to_owned(), ..Code::default() };
        let mut parameters: Vec<Range<usize>> = Vec::new();
        tokens.expect("(")?;
        while tokens.eat(".param") {
            let variable = Variable::read(tokens)?;
            let place = variable.after(parameters.last().map_or(0, |last| last.end));
            if place.end > parameter_room {
                return Err("the parameters are too large".to_owned());
            }
            symbols.insert(variable.name, Symbol::Address(place.start));
            parameters.push(place);
            tokens.eat(",");
        }
        tokens.expect(")")?;
        let threads = block_sizes(tokens)?;
        let (families, constants, labels, jumps) = Default::default();
        let code = Self { tokens, code, symbols, families, constants, labels, jumps }.statements()?;
        Ok(Entry { code, parameters, threads })
    }

    fn statements(mut self) -> Parsed<Code> {
        let mut depth = 1;
        while depth > 0 {
            match self.tokens.next()? {
                "{" => depth += 1,
                "}" => depth -= 1,
                space if space.starts_with('.') => self.declaration(space)?,
                label if self.tokens.eat(":") => _ = self.labels.insert(label, self.code.instructions.len()),
                first => self.statement(first)?,
            }
        }
        self.code.push(Operation::Exit, &[], &[], self.tokens.previous);
        for (position, label) in self.jumps {
            let target = self.labels.get(label).ok_or_else(|| format!("there is no label {label}"))?;
            self.code.instructions[position].operation = Operation::Jump(*target);
        }
        self.code.recycle_registers();
        Ok(self.code)
    }

    fn declaration(&mut self, space: &str) -> Parsed {
        match space {
            ".reg" | ".param" => {
                let bits = Type::of(self.tokens.next()?.trim_start_matches('.'))?.bits;
                self.registers(bits)?;
                while self.tokens.eat(",") {
                    self.registers(bits)?;
                }
            }
            ".local" => {
                let variable = Variable::read(self.tokens)?;
                let place = variable.after(self.code.local_bytes);
                self.symbols.insert(variable.name, Symbol::Address(place.start));
                self.code.local_bytes = place.end;
            }
            ".pragma" => _ = self.tokens.next()?,
            _ => return Err("unknown directive".to_owned()),
        }
        self.tokens.expect(";")
    }

    fn registers(&mut self, bits: u32) -> Parsed {
        let name = self.tokens.next()?;
        if self.tokens.eat("<") {
            self.families.insert(name, (bits, number(self.tokens.next()?)?));
            return self.tokens.expect(">");
        }
        self.symbols.insert(name, Symbol::Register(self.code.register(), bits));
        Ok(())
    }

    fn symbol(&mut self, name: &'a str) -> Parsed<Symbol> {
        if let Some(&symbol) = self.symbols.get(name) {
            return Ok(symbol);
        }
        let (prefix, position) = name.split_at(name.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        let family =
            self.families.get(prefix).filter(|(_, count)| number(position).is_ok_and(|at| at < *count));
        let &(bits, _) = family.ok_or_else(|| format!("{name} is not declared"))?;
        Ok(*self.symbols.entry(name).or_insert(Symbol::Register(self.code.register(), bits)))
    }
}

/// Reads the directives up to and with the brace that opens a kernel.
fn block_sizes(tokens: &mut Tokens) -> Parsed<RangeInclusive<u32>> {
    let mut threads = 1..=MAX_THREADS;
    while !tokens.eat("{") {
        let (directive, mut product) = (tokens.next()?, number(tokens.next()?)?);
        while tokens.eat(",") {
            product *= number(tokens.next()?)?;
        }
        let count = product as u32;
        match directive {
            ".maxntid" | ".reqntid" if count > MAX_THREADS => return Err("the block is too large".to_owned()),
            ".maxntid" => threads = 1..=count,
            ".reqntid" => threads = count..=count,
            ".minnctapersm" | ".maxnreg" => {}
            _ => return Err("unknown directive".to_owned()),
        }
    }
    Ok(threads)
}
