//! How one input stands for several parsers, or for several values.

/// A marker and not a length, so that a mutation can grow one field and leave the others whole.
const SEPARATOR: &[u8] = b"~|~";

pub fn fields(mut input: &[u8]) -> Vec<&[u8]> {
    let mut fields = Vec::new();
    while let Some(end) = input.windows(SEPARATOR.len()).position(|window| window == SEPARATOR) {
        fields.push(&input[..end]);
        input = &input[end + SEPARATOR.len()..];
    }
    fields.push(input);
    fields
}

/// The first fields. Those that are missing are empty.
pub fn first_fields<const COUNT: usize>(input: &[u8]) -> [&[u8]; COUNT] {
    let fields = fields(input);
    std::array::from_fn(|index| fields.get(index).copied().unwrap_or_default())
}

pub fn joined(fields: &[impl AsRef<[u8]>]) -> Vec<u8> {
    fields.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(SEPARATOR)
}

/// Seeds that are written as text, field by field.
pub fn texts(seeds: &[&[&str]]) -> Vec<Vec<u8>> {
    seeds.iter().map(|fields| joined(fields)).collect()
}

/// One of a target's parsers, and its seeds. An input's first byte is the part's place in its list, so a new part
/// goes at the end, or the inputs in `failures/` would change their meaning.
pub type Part = (fn(&[u8]), fn() -> Vec<Vec<u8>>);

pub fn run_part(parts: &[Part], input: &[u8]) {
    if let Some((&number, rest)) = input.split_first()
        && let Some((run, _)) = parts.get(usize::from(number))
    {
        run(rest);
    }
}

pub fn seeds_of(parts: &[Part]) -> Vec<Vec<u8>> {
    let numbered = |(number, (_, seeds)): (u8, &Part)| {
        seeds().into_iter().map(move |seed| [&[number], &seed[..]].concat())
    };
    (0..).zip(parts).flat_map(numbered).collect()
}
