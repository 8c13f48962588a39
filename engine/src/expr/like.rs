//! `LIKE` for patterns that are only text and `%`. One search runs over all the rows' bytes at once, which is several
//! times as fast as trying a regular expression on each row.

use arrow_array::{Array, BooleanArray, StringArray};
use arrow_buffer::BooleanBufferBuilder;
use memchr::memmem::Finder;

pub(super) struct Wildcards<'a> {
    prefix: &'a [u8],
    /// The text between wildcards, in order. There is at least one.
    inner: Vec<Finder<'a>>,
    suffix: &'a [u8],
}

impl<'a> Wildcards<'a> {
    /// `None` for any other pattern, and for one with no text between two `%`.
    pub fn parse(pattern: &'a str) -> Option<Self> {
        let (prefix, rest) = pattern.split_once('%').filter(|_| !pattern.contains(['_', '\\']))?;
        let (inner, suffix) = rest.rsplit_once('%')?;
        let inner: Vec<_> = inner.split('%').filter(|text| !text.is_empty()).map(Finder::new).collect();
        (!inner.is_empty()).then_some(Self { prefix: prefix.as_bytes(), inner, suffix: suffix.as_bytes() })
    }

    fn matches(&self, text: &[u8]) -> bool {
        let middle = text.strip_prefix(self.prefix).and_then(|rest| rest.strip_suffix(self.suffix));
        let after = |rest: &'_ [u8], finder: &Finder<'_>| Some(finder.find(rest)? + finder.needle().len());
        middle.is_some_and(|middle| {
            self.inner.iter().try_fold(0, |at, finder| Some(at + after(&middle[at..], finder)?)).is_some()
        })
    }

    /// Only the rows in which the first inner text starts are tried.
    pub fn test(&self, texts: &StringArray) -> BooleanArray {
        let offsets = texts.value_offsets();
        let bytes = &texts.value_data()[..offsets[texts.len()] as usize];
        let mut found = BooleanBufferBuilder::new(texts.len());
        found.append_n(texts.len(), false);
        let mut row = 0;
        while let Some(distance) = self.inner[0].find(&bytes[offsets[row] as usize..]) {
            let hit = offsets[row] as usize + distance;
            while offsets[row + 1] as usize <= hit {
                row += 1;
            }
            found.set_bit(row, self.matches(texts.value(row).as_bytes()));
            row += 1;
        }
        BooleanArray::new(found.finish(), texts.nulls().cloned())
    }
}

#[cfg(test)]
mod tests {
    use arrow_string::like::like;

    use super::*;

    #[test]
    fn it_agrees_with_arrow() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut text = |letters: &[char]| -> String {
            (0..rng.usize(..8)).map(|_| letters[rng.usize(..letters.len())]).collect()
        };
        let rows = (0..300).map(|row| (row % 7 > 0).then(|| text(&['a', 'b', 'é', '\n'])));
        let texts = rows.collect::<StringArray>().slice(5, 280);
        let mut compared = 0;
        for _ in 0..500 {
            let pattern = text(&['a', 'b', 'é', '%', '%', '%', '%', '_', '\\']);
            if let Some(wildcards) = Wildcards::parse(&pattern) {
                let expected = like(&texts, &StringArray::new_scalar(&pattern)).unwrap();
                assert_eq!(wildcards.test(&texts), expected, "{pattern}");
                compared += 1;
            }
        }
        assert!(compared > 20);
    }
}
