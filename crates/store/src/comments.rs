//! Comments and decisions, on a run or in a review.

use crate::{
    Store,
    limits::check_comments,
    new_id,
    sql::{Statement, commit},
    time,
};
use domain::{
    Error, Result,
    api::{
        people::{Person, ShareTarget, UserRole},
        review::{Comment, CommentBody, TextEdit},
    },
    trace::TraceId,
};

const LONGEST: usize = 20_000;

pub(crate) fn key(subject: &ShareTarget) -> String {
    match subject {
        ShareTarget::Run(id) => format!("run:{id}"),
        ShareTarget::Review(id) => format!("review:{id}"),
    }
}

/// A comment or a note, as it is stored.
pub(crate) fn prose(text: &str) -> Result<String> {
    match text.chars().count() {
        ..=LONGEST => Ok(text.trim().replace("\r\n", "\n")),
        length => Err(Error::Input(format!("this has {length} characters, and the limit is {LONGEST}; shorten it"))),
    }
}

pub(crate) fn changed(what: &str) -> Error {
    Error::Conflict(format!(
        "somebody has changed {what} since you saw it, so nothing was done; look at it, and try again"
    ))
}

fn said(text: &str) -> Result<String> {
    Some(prose(text)?)
        .filter(|text| !text.is_empty())
        .ok_or_else(|| Error::Input("the comment is empty; type one".into()))
}

impl Store {
    /// Oldest first.
    pub async fn comments(&self, subject: &ShareTarget) -> Result<Vec<Comment>> {
        type Row = (String, Option<String>, Option<i64>, Option<String>, i64, String, String, String, i64, i64);
        self.require(subject).await?;
        let text = "SELECT id, trace, step, pin, is_decision, text, author, person, created, version FROM comments
            WHERE subject = $1 ORDER BY created, id";
        let comment = |(id, trace, step, pin, is_decision, text, author, person, created, version): Row| {
            let remark =
                CommentBody { text, trace, step: step.map(|step| step as usize), pin, is_decision: is_decision == 1 };
            Comment { id, remark, author, person, created: time(created), version }
        };
        Ok(sql!(text, key(subject)).rows(&self.readers).await?.into_iter().map(comment).collect())
    }

    pub async fn comment(&self, subject: &ShareTarget, author: &Person, remark: CommentBody) -> Result<Comment> {
        self.require(subject).await?;
        let exists = match (subject, &remark) {
            (_, CommentBody { trace: None, step: None, pin: None, .. }) => true,
            (ShareTarget::Run(run), CommentBody { trace: Some(id), step, pin: None, .. }) => match TraceId::of_id(id) {
                Some(place) => {
                    let steps = self.trace(run, place).await?.steps.len();
                    step.is_none_or(|step| (1..=steps).contains(&step))
                }
                None => false,
            },
            (ShareTarget::Review(id), CommentBody { trace: None, step: None, pin: Some(pin), .. }) => {
                self.has_pin(id, pin).await?
            }
            _ => false,
        };
        if !exists {
            return Err(Error::Input("there is no such trace, step or pin to comment on; reload the page".into()));
        }
        let (remark, created) = (CommentBody { text: said(&remark.text)?, ..remark }, time(self.now()));
        let (person, author) = (author.id.clone(), author.name.clone());
        let comment = Comment { id: new_id()?, remark, author, person, created, version: 0 };
        let mut transaction = self.begin().await?;
        insert(subject, &comment).run(&mut transaction).await?;
        check_comments(&mut transaction, &key(subject)).await?;
        commit(transaction).await.map(|()| comment)
    }

    pub async fn edit_comment(&self, subject: &ShareTarget, id: &str, by: &Person, new: &TextEdit) -> Result<Comment> {
        let old = self.one_comment(subject, id).await?;
        if old.person != by.id {
            return Err(Error::Forbidden(
                "only its author can change a comment; answer it with one of your own".into(),
            ));
        }
        let text =
            "UPDATE comments SET text = $4, version = version + 1 WHERE subject = $1 AND id = $2 AND version = $3";
        let (words, mut transaction) = (said(&new.text)?, self.begin().await?);
        if sql!(text, key(subject), id, new.version, words).run(&mut transaction).await? == 0 {
            return Err(changed("this comment"));
        } else if words.chars().count() > old.remark.text.chars().count() {
            check_comments(&mut transaction, &key(subject)).await?;
        }
        commit(transaction).await?;
        self.one_comment(subject, id).await
    }

    pub async fn remove_comment(&self, subject: &ShareTarget, id: &str, by: &Person, version: i64) -> Result<Comment> {
        let comment = self.one_comment(subject, id).await?;
        if comment.person != by.id && by.role < UserRole::Owner {
            return Err(Error::Forbidden("only its author or an owner can remove a comment; ask one of them".into()));
        }
        let remove =
            sql!("DELETE FROM comments WHERE subject = $1 AND id = $2 AND version = $3", key(subject), id, version);
        if remove.run(&self.writer).await? == 0 { Err(changed("this comment")) } else { Ok(comment) }
    }

    async fn one_comment(&self, subject: &ShareTarget, id: &str) -> Result<Comment> {
        let found = self.comments(subject).await?.into_iter().find(|comment| comment.id == id);
        found.ok_or_else(|| Error::NotFound("this comment has been removed; write it as a new one".into()))
    }

    /// Refuses a run or a review that is not there.
    pub async fn require(&self, subject: &ShareTarget) -> Result<()> {
        match subject {
            ShareTarget::Run(id) => self.run(id).await.map(drop),
            ShareTarget::Review(id) => self.heading(id).await.map(drop),
        }
    }
}

/// One that is there already stays as it is.
pub(crate) fn insert(
    subject: &ShareTarget,
    Comment { id, remark, author, person, created, version }: &Comment,
) -> Statement {
    let text =
        "INSERT INTO comments (id, subject, trace, step, pin, is_decision, text, author, person, created, version)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) ON CONFLICT DO NOTHING";
    let created = chrono::DateTime::parse_from_rfc3339(created).map_or(0, |time| time.timestamp_millis());
    let CommentBody { text: words, trace, step, pin, is_decision } = remark;
    sql!(text, id, key(subject), trace, step, pin, is_decision, words, author, person, created, version)
}
