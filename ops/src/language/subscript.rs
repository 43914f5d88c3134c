//! `x[1:-1, ::2, None]` and `parts[0]`.

use kernweld_ir::Dim;

use super::Parser;
use super::error::Failure;
use super::item::{Item, Reading};
use crate::{Cause, Extent, Index, Operand, Problem, Tensor};

impl<'g> Parser<'_, 'g> {
    pub(super) fn subscript(&mut self, item: &Item<'g>, start: usize) -> Result<Item<'g>, Failure> {
        if let Item::List(items) = item {
            return self.list_item(items, start);
        }
        let x: Tensor = item.get(self.g, &self.cursor.since(start))?;
        let mut indices = Vec::new();
        self.bracketed(|parser| {
            indices.push(parser.index()?);
            Ok(())
        })?;
        self.built(x.index(indices).into(), self.cursor.since(start))
    }

    fn list_item(&mut self, items: &[Item<'g>], start: usize) -> Result<Item<'g>, Failure> {
        self.cursor.open()?;
        let position: i64 = self.typed(Reading::Sizes)?;
        if !self.cursor.close() {
            return Err(self.cursor.unexpected("`]` after a position in a list"));
        }
        let length = items.len() as i64;
        let at = usize::try_from(if position < 0 { position + length } else { position });
        at.ok().and_then(|at| items.get(at)).cloned().ok_or_else(|| {
            let problem = Problem::Position { position: position.into(), extent: length.into() };
            Failure::of(Cause::Call("index", Box::new(problem)), self.cursor.since(start))
        })
    }

    fn index(&mut self) -> Result<Index<'g>, Failure> {
        if self.cursor.eat("...") {
            return Ok(Index::Ellipsis);
        }
        let from = self.cursor.next.start;
        let first = if self.cursor.next.text == ":" {
            Item::None
        } else {
            self.expression(Reading::Sizes)?
        };
        self.index_after(first, from)
    }

    fn index_after(&mut self, first: Item<'g>, from: usize) -> Result<Index<'g>, Failure> {
        let span = self.cursor.since(from);
        if !self.cursor.eat(":") {
            return Ok(match first {
                Item::None => Index::NewAxis,
                Item::Operand(Operand::Tensor(positions)) => Index::Take(positions),
                position => position.get::<Dim>(self.g, &span)?.into(),
            });
        }
        let omitted = |parser: &Self| matches!(parser.cursor.next.text, ":" | "," | "]");
        let start: Option<Dim> = first.get(self.g, &span)?;
        let stop: Option<Dim> = if omitted(self) { None } else { self.typed(Reading::Sizes)? };
        let has_step = self.cursor.eat(":") && !omitted(self);
        let step: Option<i64> = if has_step { self.typed(Reading::Sizes)? } else { None };
        let [start, stop] = [start, stop].map(|bound| bound.map(Extent::from));
        Ok(Index::Range { start, stop, step: step.unwrap_or(1) })
    }
}
