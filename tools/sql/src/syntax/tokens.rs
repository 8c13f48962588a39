//! What is settled on a statement's tokens, before it is parsed.

use datafusion::sql::sqlparser::ast::TableVersion;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword::{self, AS, FOR, OF, SYSTEM_TIME, TIMESTAMP, VERSION};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use crate::fault::{Fault, Result};

/// `a + b + …` and `… UNION … UNION …` parse into trees as deep as they are long, which are then
/// walked by recursion.
const MAX_CHAIN: usize = 500;

pub fn parser(tokens: Vec<TokenWithSpan>) -> Parser<'static> {
    Parser::new(&GenericDialect).with_tokens_with_locations(tokens)
}

/// Refuses a statement whose tree could be deep enough to overflow the stack.
pub fn check_depth(tokens: &[TokenWithSpan]) -> Result<()> {
    /// One level of brackets.
    #[derive(Default)]
    struct Level {
        relations: usize,
        operators: usize,
        /// Of the brackets inside the current item, and of the items before it.
        inner: usize,
        deepest: usize,
    }
    let mut outer: Vec<Level> = Vec::new();
    let mut level = Level::default();
    for token in tokens {
        let keyword = if let Token::Word(word) = &token.token { word.keyword } else { Keyword::NoKeyword };
        match (&token.token, keyword) {
            (Token::LParen | Token::LBracket, _) => {
                level.operators += usize::from(token.token == Token::LBracket);
                outer.push(std::mem::take(&mut level));
            }
            (Token::RParen | Token::RBracket, _) => {
                let depth = level.relations + level.deepest.max(level.operators + level.inner);
                level = outer.pop().unwrap_or_default();
                level.inner = level.inner.max(depth);
            }
            (Token::Comma, _) | (_, Keyword::WHEN | Keyword::SELECT) => {
                level.deepest = level.deepest.max(level.operators + level.inner);
                (level.operators, level.inner) = (0, 0);
            }
            (_, Keyword::UNION | Keyword::EXCEPT | Keyword::INTERSECT | Keyword::JOIN) => {
                level.relations += 1
            }
            (_, Keyword::AND | Keyword::OR | Keyword::XOR | Keyword::IS | Keyword::IN | Keyword::AT)
            | (_, Keyword::LIKE | Keyword::ILIKE | Keyword::COLLATE) => level.operators += 1,
            (Token::Word(_) | Token::Number(..) | Token::SingleQuotedString(_), _) => {}
            (Token::Placeholder(_) | Token::Period, _) => {}
            _ => level.operators += 1,
        }
        if level.relations + level.deepest.max(level.operators + level.inner) > MAX_CHAIN {
            let advice = "Use IN (…), VALUES or a table for a long list";
            return Err(Fault::invalid(
                token.span,
                format!("more than {MAX_CHAIN} operators in a row. {advice}"),
            ));
        }
    }
    Ok(())
}

/// Turns each `?` into `$1`, `$2`, …, and counts the parameters.
pub fn number_parameters(tokens: &mut [TokenWithSpan]) -> Result<usize> {
    let (mut marks, mut highest) = (0, 0);
    for token in tokens {
        let Token::Placeholder(name) = &mut token.token else { continue };
        let number = name.strip_prefix('$').and_then(|digits| digits.parse::<usize>().ok());
        match number {
            Some(number @ 1..) if marks == 0 => highest = highest.max(number),
            None if name == "?" && highest == 0 => {
                marks += 1;
                *name = format!("${marks}");
            }
            _ => return Err(Fault::invalid(token.span, "write all parameters as ?, or all as $1, $2, …")),
        }
    }
    Ok(highest.max(marks))
}

/// Turns `IN $1` into `IN ($1)`, which sqlparser can read.
pub fn bracket_list_parameters(tokens: &mut Vec<TokenWithSpan>) {
    for at in (1..tokens.len()).rev() {
        let follows_in = matches!(&tokens[at - 1].token, Token::Word(word) if word.keyword == Keyword::IN);
        if follows_in && matches!(tokens[at].token, Token::Placeholder(_)) {
            let span = tokens[at].span;
            tokens.insert(at + 1, TokenWithSpan::new(Token::RParen, span));
            tokens.insert(at, TokenWithSpan::new(Token::LParen, span));
        }
    }
}

/// Takes the underscores out of numbers. Gives a warning for each word that touches a number, as in `10k`
/// or `0b101`, since it is read as an alias.
pub fn plain_numbers(tokens: &mut [TokenWithSpan]) -> Vec<String> {
    let mut warnings = Vec::new();
    for pair in tokens.windows(2) {
        if let (Token::Number(digits, _), Token::Word(word)) = (&pair[0].token, &pair[1].token)
            && pair[0].span.end == pair[1].span.start
            && word.quote_style.is_none()
            && word.keyword == Keyword::NoKeyword
        {
            warnings.push(format!("{digits}{word} is read as the number {digits} and the name {word}"));
        }
    }
    for token in tokens {
        if let Token::Number(digits, _) = &mut token.token {
            digits.retain(|character| character != '_');
        }
    }
    warnings
}

/// No statement has this token of its own, and no query goes on past it.
pub const BEFORE_ON_CONFLICT: Token = Token::SemiColon;

/// Ends the query before an ON CONFLICT, whose ON sqlparser would take for an alias or a join's.
pub fn mark_on_conflict(tokens: &mut Vec<TokenWithSpan>) {
    let is =
        |token: &TokenWithSpan, keyword| matches!(&token.token, Token::Word(word) if word.keyword == keyword);
    let start = tokens.windows(3).position(|three| {
        let goes_on =
            three[2].token == Token::LParen || is(&three[2], Keyword::DO) || is(&three[2], Keyword::ON);
        is(&three[0], Keyword::ON) && is(&three[1], Keyword::CONFLICT) && goes_on
    });
    if let Some(start) = start {
        tokens.insert(start, TokenWithSpan::new(BEFORE_ON_CONFLICT, tokens[start].span));
    }
}

/// A `VERSION AS OF …` or `TIMESTAMP AS OF …`.
pub struct Travel {
    /// The token before it, which must turn out to be a table's name.
    pub after: Span,
    pub span: Span,
    pub version: TableVersion,
}

/// Takes the time travel clauses out, since sqlparser's own take no tag.
pub fn lift_travel(tokens: Vec<TokenWithSpan>) -> Result<(Vec<TokenWithSpan>, Vec<Travel>)> {
    let mut parser = parser(tokens);
    let (mut kept, mut travels) = (Vec::<TokenWithSpan>::new(), Vec::new());
    while parser.peek_token_ref().token != Token::EOF {
        let span = parser.peek_token_ref().span;
        let mut starts =
            |unit| parser.parse_keywords(&[unit, AS, OF]) || parser.parse_keywords(&[FOR, unit, AS, OF]);
        let version = if starts(VERSION) {
            TableVersion::VersionAsOf
        } else if starts(TIMESTAMP) || starts(SYSTEM_TIME) {
            TableVersion::TimestampAsOf
        } else {
            kept.push(parser.next_token());
            continue;
        };
        let after = kept.last().map_or(span, |token| token.span);
        travels.push(Travel { after, span, version: version(parser.parse_expr()?) });
    }
    Ok((kept, travels))
}
