//! Telling a message that a machine printed from one that a person mentions.
//!
//! People paste messages on lines of their own, and mention them inside sentences. So this looks
//! at the words on either side. Apart from the shape of a sentence, it knows only English.

const QUOTES: [char; 5] = ['"', '\'', '`', '*', '('];
/// Words that no line ends with, so the message after one is inside a wrapped sentence.
const ARTICLES: &str = "a an the any about";
/// Words that lead into a message in a sentence, and do not end a program's own line.
const LEAD_INS: &str = "a an the any about no not never nor without like unlike than whether if \
    when and or but is was be see sees saw seen seeing get gets got getting say says said saying \
    show shows showed mention mentions mentioned report reports reported print prints printed \
    hit hits had have has that this of for as by from with cause causes means case";
/// Words that carry a sentence on after its subject.
const CARRY_ONS: &str = "is isn't was wasn't does doesn't did didn't never means would might \
    appears appeared disappeared happens happened occurs went gives anymore yesterday";
const CARRY_ON_PHRASES: [&str; 4] = [" no longer ", " used to ", " last week", " last time"];
/// What a quoted message follows in source code, and in a search for it.
const QUOTERS: [&str; 6] = [
    "grep ",
    "_err(",
    "_warn(",
    "_info(",
    "DRM_ERROR(",
    "printf(",
];
const PEOPLE: &str = "I I'm I've I'd my My we We you You";
const HEARSAY: &str = "someone somebody others people elsewhere suppose imagine maybe perhaps";
/// What a report's title starts with.
const TITLES: [&str; 7] = [
    "# ", "## ", "### ", "[Issue]", "[Bug]", "Subject:", "Title:",
];
const DOUBTS: &str = "no not never without don't didn't haven't doesn't isn't if would expected \
    read heard";
const UNSET: &str = "without unset unsetting not no never don't didn't haven't removed removing";

fn is_one_of(word: &str, list: &str) -> bool {
    let word = word.trim_matches(|c: char| !c.is_alphanumeric());
    (list.split_ascii_whitespace()).any(|known| known.eq_ignore_ascii_case(word))
}

fn last_line(text: &str) -> &str {
    text.rsplit(['\n', '\r']).next().unwrap_or_default()
}

fn last_sentence(text: &str) -> &str {
    last_line(text).rsplit(". ").next().unwrap_or_default()
}

/// Whether the line that this text ends in has several words so far, and nothing else. No kernel
/// starts a line so.
pub(super) fn is_only_words(before: &str) -> bool {
    let line = last_line(before).trim_end_matches(QUOTES);
    line.ends_with(' ') && line.trim_end().contains(' ') && is_wording(line)
}

fn is_wording(text: &str) -> bool {
    (text.chars()).all(|c| c.is_alphabetic() || " ,'".contains(c))
}

/// Whether this rest of a line carries a sentence to its end.
fn ends_sentence(rest: &str) -> bool {
    let words = rest.trim_start_matches(['!', ',', '"', '\'', '`']);
    let words = (words.strip_prefix(' ')).and_then(|w| w.strip_suffix(['.', '?', '!']));
    words.is_some_and(|words| words.starts_with(char::is_lowercase) && is_wording(words))
}

/// Whether this start of a line ends inside a string that is searched for or printed.
fn is_in_literal(line: &str) -> bool {
    let mut arguments = QUOTERS.iter().filter_map(|call| line.rsplit_once(call));
    arguments.any(|(_, text)| {
        let opens = |at: usize| at == 0 || text[..at].ends_with(' ');
        (text.find(['"', '\'']))
            .is_some_and(|at| opens(at) && !text[at + 1..].contains(&text[at..=at]))
    })
}

/// `before` and `after` surround a message with its prefix. `is_stamped` says that the prefix has
/// a kernel's timestamp, which lines that are run together also have.
pub(super) fn is_mention(before: &str, after: &str, is_stamped: bool) -> bool {
    let line = last_line(before);
    let lead = line.trim_end_matches(QUOTES);
    let quote = line[lead.len()..].chars().next_back();
    let last_word = |text: &'_ str| {
        let word = text.split_whitespace().next_back().unwrap_or_default();
        let is_plain = word.chars().all(|c| c.is_alphabetic() || c == '\'');
        (is_plain && text.ends_with(char::is_whitespace)).then(|| word.to_owned())
    };
    let lead_word = last_word(lead).filter(|word| !word.is_empty());
    let rest = after.split(['\n', '\r']).next().unwrap_or_default();

    if quote.is_some() && lead_word.is_some() {
        return true;
    }
    let after_quote = quote.and_then(|quote| Some(rest.split_once(quote)?.1));
    let carries_on = |text: &str| {
        let mut words = text.split_whitespace();
        let verb = match words.next() {
            Some("error" | "message" | "line") => words.next(),
            first => first,
        };
        text.starts_with(' ') && verb.is_some_and(|word| is_one_of(word, CARRY_ONS))
    };
    if after_quote.is_some_and(carries_on) {
        return true;
    }
    if is_stamped {
        return false;
    }

    let sentence = || last_sentence(lead).split(' ');
    let has = |list| sentence().any(|word| is_one_of(word, list));
    let has_person = sentence().any(|word| PEOPLE.split(' ').any(|person| person == word));
    let wrapped_word = || last_word(&before[..before.len() - line.len()]);
    // glog starts a line with its level, `I`, and ends its prefix with a bracket.
    let is_introduced = lead.trim_end().ends_with([':', ']']);
    let is_status = !has_person && lead.trim_end().ends_with("failed with");
    let leads_in = |word: String| word.len() > 1 && is_one_of(&word, LEAD_INS) || word == "a";
    let is_article = |word: String| ARTICLES.split(' ').any(|article| article == word);
    carries_on(rest)
        || is_only_words(line) && ends_sentence(rest)
        || (CARRY_ON_PHRASES.iter()).any(|phrase| rest.starts_with(phrase))
        || is_in_literal(line)
        || TITLES.iter().any(|title| line.starts_with(title))
        || has(HEARSAY)
        || has_person && (has(DOUBTS) || !is_introduced)
        || !is_status && lead_word.is_some_and(leads_in)
        || lead.is_empty() && wrapped_word().is_some_and(is_article)
}

/// Whether a setting is said not to be in force, or is commented out.
pub(super) fn is_denied(before: &str) -> bool {
    let sentence = last_sentence(before);
    let mut nearby = sentence.split(' ').rev().take(5);
    sentence.starts_with("#export") || sentence == "#" || nearby.any(|word| is_one_of(word, UNSET))
}

#[test]
fn a_mention_is_inside_a_sentence() {
    let is = |text: &str| {
        let (before, after) = text.split_once('@').unwrap();
        is_mention(before, after, before.ends_with("] "))
    };
    for mention in [
        "I do not get @, only a hang",
        "There is no @ in dmesg",
        "Is this the \"@\" problem?",
        "Someone else had this: @",
        "I have never seen this one: @",
        "`@` is what the wiki warns of",
        "@ does not appear",
        "it may well be the\n@ again",
        "[Issue]: @ on my card",
        "We hit an error called @",
        "Fixed: @ no longer happens",
        "$ dmesg | grep -E 'kfd|@'",
        "+ dev_err(adev->dev, \"@\");",
        "My last run failed with @",
        "Bei mir kommt kein @ im Log, nur ein Freeze.",
        "Je ne vois jamais @ dans le journal.",
    ] {
        assert!(is(mention), "{mention}");
    }
    for printed in [
        "@",
        "This is what I get\n@",
        "I get this: @",
        "- `@`",
        "11:05AM DBG GRPC(model): stderr @",
        "ROCk module is loaded @ root is member of render group",
        "level=ERROR msg=\"@\" id=0",
        "failed with [ 4.8] @",
        "$ dmesg | grep 'kfd' can't assign @",
        "ERROR worker.py:12] Engine failed with @",
        "12:00:00.1: I core/gpu_device.cc:2015] @",
    ] {
        assert!(!is(printed), "{printed}");
    }
}
