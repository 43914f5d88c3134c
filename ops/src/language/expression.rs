//! The operands of an expression: names, numbers, calls and lists, with what follows them.

use super::error::{Failure, Mistake, quoted};
use super::item::{Item, Reading};
use super::lexer::Kind;
use super::{Function, Parser, literals};
use crate::Tensor;

impl<'g> Parser<'_, 'g> {
    pub(super) fn operand(&mut self, reading: Reading) -> Result<Item<'g>, Failure> {
        let start = self.cursor.next.start;
        let mut item = self.primary(reading)?;
        loop {
            item = match self.cursor.next.text {
                "[" => self.subscript(&item, start)?,
                "." => self.attribute(&item, start)?,
                _ => return Ok(item),
            };
        }
    }

    fn primary(&mut self, reading: Reading) -> Result<Item<'g>, Failure> {
        let token = self.cursor.next;
        match (token.kind, token.text) {
            (Kind::Number, _) => literals::number(self.cursor.take()),
            (Kind::Quoted, _) => Ok(self.cursor.take().text.trim_matches(['"', '\'']).into()),
            (_, "(" | "[") => self.group_or_list(reading),
            (Kind::Word, word) if !matches!(word, "input" | "output") => {
                self.cursor.take();
                match word {
                    _ if self.cursor.next.text != "(" => self.scope.resolve(token, reading),
                    "min" | "max" | "ceil" | "floor" if reading.of_sizes() => {
                        self.size_function(token, reading)
                    }
                    _ => self.call(token),
                }
            }
            _ => Err(self.cursor.unexpected("an expression")),
        }
    }

    /// `(a)` is `a`. With a comma, parentheses make a list, as brackets always do.
    fn group_or_list(&mut self, reading: Reading) -> Result<Item<'g>, Failure> {
        let (start, mut is_list) = (self.cursor.next.start, self.cursor.next.text == "[");
        let mut items = Vec::new();
        self.bracketed(|parser| {
            items.push(parser.expression(reading)?);
            is_list |= parser.cursor.next.text == ",";
            Ok(())
        })?;
        if let Some(only) = items.pop_if(|_| !is_list) {
            return Ok(only);
        }
        if items.iter().any(|item| matches!(item, Item::List(_))) {
            let mistake =
                Mistake::Unexpected { expected: "a flat list", found: "lists in a list".into() };
            return Err(mistake.at(self.cursor.since(start)));
        }
        Ok(Item::List(items.into()))
    }

    fn attribute(&mut self, item: &Item<'g>, start: usize) -> Result<Item<'g>, Failure> {
        let x: Tensor = item.get(self.g, &self.cursor.since(start))?;
        self.cursor.take();
        let name = self.cursor.word("`T`, `mT`, `shape` or `dtype`")?;
        let result = match name.text {
            "T" => x.t().into(),
            "mT" => x.matrix_transpose().into(),
            "shape" => Item::List(x.shape().into_iter().map(Item::from).collect()),
            "dtype" => Item::Type(x.dtype()),
            other => {
                let advice = match Function::named(other) {
                    Some(function) => format!("write it as a function: {function}"),
                    None => "a tensor has `T`, `mT`, `shape` and `dtype`".into(),
                };
                let mistake = Mistake::Unknown { what: "attribute", name: quoted(other) };
                return Err(mistake.at(name.span()).help(advice));
            }
        };
        self.built(result, self.cursor.since(start))
    }
}
