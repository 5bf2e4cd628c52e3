//! Credentials: invitations, sessions, API tokens and share links. Only a hash of each secret is stored.

use super::{comments::target_key, people};
use crate::{Store, db::sql::Statement, format_time, from_name, new_id, random_hex};
use domain::{
    Error, Result,
    api::people::{
        Credential, CredentialKind, CredentialRequest, IssuedCredential, Person, ShareTarget, UserRole, validate_line,
    },
    seed::digest_of_bytes,
};

/// The kind of credential to issue.
pub enum Grant {
    /// Holds the id of the owner who invites, if that is another person. The invitation is revoked when they stop being
    /// an owner.
    Invitation(Option<String>),
    Session,
    Token(CredentialRequest),
    Link(ShareTarget, CredentialRequest),
}

const INVITATION_DAYS: f64 = 7.0;
const SESSION_DAYS: f64 = 30.0;

/// Selects the credentials that have not expired at the time `$1`, each with its person.
const SELECT: &str =
    "SELECT credentials.id, kind, label, credentials.role, subject, address, credentials.created, expires,
        people.id, name, people.role, has_joined
    FROM credentials JOIN people ON people.id = person WHERE (expires IS NULL OR expires > $1)";

type Row =
    (String, String, String, String, Option<String>, Option<String>, i64, Option<i64>, String, String, String, i64);

impl Store {
    /// Creates a credential. Its secret is returned here, and cannot be read again.
    pub async fn issue_credential(&self, person: &Person, grant: Grant) -> Result<IssuedCredential> {
        let valid_for =
            |days| CredentialRequest { days: Some(days), role: UserRole::Owner, ..CredentialRequest::default() };
        let issuer = if let Grant::Invitation(issuer) = &grant { issuer.clone() } else { None };
        let (kind, subject, CredentialRequest { label, days, role, address }) = match grant {
            Grant::Invitation(_) => (CredentialKind::Invitation, None, valid_for(INVITATION_DAYS)),
            Grant::Session => (CredentialKind::Session, None, valid_for(SESSION_DAYS)),
            Grant::Token(request) => (CredentialKind::Token, None, CredentialRequest { address: None, ..request }),
            Grant::Link(subject, request) => {
                (CredentialKind::Link, Some(subject), CredentialRequest { role: UserRole::Viewer, ..request })
            }
        };
        if days.is_some_and(|days| !(days > 0.0 && days <= 3650.0)) {
            return Err(Error::Input("`days` must be above 0 and at most 3650; leave it out for no end".into()));
        }
        let label = if label.trim().is_empty() { String::new() } else { validate_line("a label", &label, 200)? };
        let (id, secret, now) = (new_id()?, random_hex::<32>()?, self.now());
        let expires = days.map(|days| now + (days * 86_400_000.0) as i64);
        sql!("DELETE FROM credentials WHERE expires <= $1", now).run(&self.writer).await?;
        let text =
            "INSERT INTO credentials (id, hash, kind, person, label, role, subject, address, created, expires, issuer)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)";
        sql!(text, id, digest_of_bytes(secret.as_bytes()), kind.name(), person.id, label, role.name())
            .with(&subject.as_ref().map(target_key))
            .with(&address)
            .with(&now)
            .with(&expires)
            .with(&issuer)
            .run(&self.writer)
            .await?;
        let path = match kind {
            CredentialKind::Invitation => Some(format!("/join/{secret}")),
            CredentialKind::Link => Some(format!("/s/{secret}")),
            CredentialKind::Session | CredentialKind::Token => None,
        };
        let (person, created, expires) = (person.clone(), format_time(now), expires.map(format_time));
        Ok(IssuedCredential {
            credential: Credential { id, kind, person, label, role, subject, address, created, expires },
            secret,
            path,
        })
    }

    /// Finds the credential for a secret. Returns `None` if the secret is wrong, expired or revoked, or is a link to a
    /// deleted run or review, without saying which.
    pub async fn find_credential(&self, kind: CredentialKind, secret: &str) -> Result<Option<Credential>> {
        let text = format!(
            "{SELECT} AND kind = $2 AND hash = $3 AND (subject IS NULL
                OR EXISTS (SELECT 1 FROM runs WHERE runs.id = substr(subject, 5) AND is_deleted = 0)
                OR EXISTS (SELECT 1 FROM reviews WHERE reviews.id = substr(subject, 8) AND is_deleted = 0))"
        );
        Ok(self
            .select_credentials(sql!(text, self.now(), kind.name(), digest_of_bytes(secret.as_bytes())))
            .await?
            .pop())
    }

    /// The credentials that have not expired, oldest first.
    pub async fn credentials(&self) -> Result<Vec<Credential>> {
        self.select_credentials(sql!(format!("{SELECT} ORDER BY credentials.created"), self.now())).await
    }

    /// Deletes a credential. Returns `false` if it was already gone, so if two people use one invitation at the same
    /// moment, only one of them gets `true` and is let in.
    pub async fn revoke_credential(&self, id: &str) -> Result<bool> {
        Ok(sql!("DELETE FROM credentials WHERE id = $1", id).run(&self.writer).await? == 1)
    }

    async fn select_credentials(&self, query: Statement) -> Result<Vec<Credential>> {
        let credential =
            |(id, kind, label, role, subject, address, created, expires, person, name, person_role, joined): Row| {
                let subject = subject.as_deref().and_then(|key| key.split_once(':')).map(|(kind, id)| match kind {
                    "run" => ShareTarget::Run(id.into()),
                    _ => ShareTarget::Review(id.into()),
                });
                let (person, created, expires) = (
                    people::person((person, name, person_role, joined))?,
                    format_time(created),
                    expires.map(format_time),
                );
                Ok(Credential {
                    id,
                    kind: from_name(kind)?,
                    person,
                    label,
                    role: from_name(role)?,
                    subject,
                    address,
                    created,
                    expires,
                })
            };
        query.rows(&self.readers).await?.into_iter().map(credential).collect()
    }
}
