//! The stage that limits how fast each source, destination or flow may send.

mod bucket;
mod settings;
#[cfg(test)]
mod tests;

use ravelin::config::Shared;
use ravelin::prelude::*;
use ravelin::state::{Record, Records, Saved};
use ravelin::table::{FlowKey, Hint, Id, Table};
use ravelin::{Member, Time};
use serde::{Deserialize, Serialize};

use self::bucket::{Bucket, Tokens};
pub use self::settings::Rules;
use self::settings::{By, Scheme};
use crate::news::Follower;

const OVER_LIMIT: &Reason = &Reason::new("over-limit", "its key has used up its rate and burst");

/// How many keys the `over-limit` handler shows for each worker.
const SHOWN: usize = 1000;

/// `kind = "rate-limit"`: drops the packets of a key that exceed its rate.
///
/// Each worker has its own buckets, and tells the others what it takes from them.
///
/// # Drop reasons from libraries
///
/// - `truncated`, `tiny-fragment`, `malformed-…`: its key could not be read, or the filter could
///   not judge it
pub struct RateLimit {
    rules: Shared<Rules>,
    buckets: Table<FlowKey, Bucket>,
    /// Shared by the keys that find the table full.
    overflow: Bucket,
    member: Member<Spent>,
    /// How often a reload has changed the rates.
    edition: u32,
}

/// What one worker tells the others: a key, what it took, and when.
type Spent = (FlowKey, Tokens, Time);

#[derive(Serialize, Deserialize)]
struct Debt {
    scheme: Scheme,
    key: FlowKey,
    owed: Tokens,
    established: bool,
}

impl Record for Debt {
    const NAME: &str = "debt";
    const VERSION: u16 = 1;
}

impl RateLimit {
    /// One worker's rate limit.
    pub fn new(rules: &Shared<Rules>) -> Self {
        Self {
            rules: rules.clone(),
            buckets: Table::new(rules.max_keys),
            overflow: Bucket::default(),
            member: rules.bulletin.join(),
            edition: 0,
        }
    }

    #[inline]
    fn limit(&mut self, packet: &Packet, hint: Hint, cx: &mut Context) -> Verdict {
        let Some(key) = self.rules.key(packet)? else {
            return Ok(());
        };
        let (rates, scheme, now) = (self.rules.rates, self.rules.scheme, cx.now());
        // A flow stays on one worker.
        let is_shared = scheme.by != By::Flow && self.member.has_company();
        let (id, granted) = self.update(key, hint, now, |bucket, member| {
            let granted = bucket.take([1.0, packet.len() as f64], &rates);
            bucket.dropped += u64::from(!granted);
            if is_shared {
                bucket.report(&rates, |spent| member.post((key, spent, now)));
            }
            granted
        });
        if granted {
            return Ok(());
        }
        // Evicting it would give it a full bucket.
        if let Some(id) = id.filter(|id| !self.buckets.is_established(*id)) {
            self.buckets.establish(id);
            cx.log(format_args!("{} is over its limit", scheme.show(key)));
        }
        cx.note(format_args!("the bucket of {} is empty", scheme.show(key)));
        Err(OVER_LIMIT)
    }

    /// Lets `change` have the key's bucket as it is at `now`. The overflow bucket has no id.
    #[inline]
    fn update<T>(
        &mut self,
        key: FlowKey,
        hint: Hint,
        now: Time,
        change: impl FnOnce(&mut Bucket, &Member<Spent>) -> T,
    ) -> (Option<Id>, T) {
        let (buckets, rates) = (&mut self.buckets, &self.rules.rates);
        let id = (buckets.find_hinted(&key, hint))
            .or_else(|| Some(buckets.insert(key, Bucket::default(), Time::NEVER).ok()?.id));
        let bucket = id.and_then(|id| buckets.get_mut(id));
        let bucket = bucket.unwrap_or(&mut self.overflow);
        if std::mem::replace(&mut bucket.edition, self.edition) != self.edition {
            bucket.fit(rates);
        }
        bucket.refill(now, rates);
        let result = change(bucket, &self.member);
        let idle_at = bucket.idle_at(rates);
        id.inspect(|id| buckets.set_deadline(*id, idle_at));
        (id, result)
    }
}

impl Follower for RateLimit {
    type Notice = Spent;

    fn member(&mut self) -> &mut Member<Spent> {
        &mut self.member
    }

    fn apply(&mut self, (key, spent, at): Spent, is_own: bool) {
        if !is_own {
            self.update(key, Hint::default(), at, |bucket, _| bucket.charge(spent));
        }
    }
}

impl Pipeline for RateLimit {
    fn packet(&mut self, packet: &mut Packet, cx: &mut Context) -> Verdict {
        self.catch_up(cx);
        let verdict = self.limit(packet, Hint::default(), cx);
        cx.wake_at(self.buckets.next_expiry());
        verdict
    }

    fn batch(&mut self, batch: &mut Batch, cx: &mut Context) {
        self.catch_up(cx);
        let keys = batch.iter().map(|packet| self.rules.key(packet).ok()?);
        // While the table fits the caches, finding each key twice costs more than it saves.
        let mut hints = (self.buckets.len() > 4096).then(|| self.buckets.prefetch(keys));
        batch.each(cx, |packet, cx| {
            let hint = hints.as_mut().map(|hints| hints.pop()).unwrap_or_default();
            self.limit(packet, hint, cx)
        });
        cx.wake_at(self.buckets.next_expiry());
    }

    fn timer(&mut self, cx: &mut Context) {
        self.catch_up(cx);
        self.buckets.expire(cx.now(), drop);
        cx.wake_at(self.buckets.next_expiry());
    }

    fn handlers(&mut self, handlers: &mut Handlers<'_>) {
        handlers.number("keys", "buckets in use", self.buckets.len() as u64);
        handlers.number(
            "capacity",
            "buckets that fit",
            self.buckets.capacity() as u64,
        );
        let over = self.buckets.iter().filter(|(.., it)| it.dropped > 0);
        let rows = over.map(|(_, key, it)| (self.rules.scheme.show(*key), it.dropped));
        let help = "packets dropped for each key that is or was just over its limit";
        handlers.table("over-limit", help, rows.take(SHOWN));
        let help = "packets dropped by the bucket of the keys that found the table full";
        handlers.number("overflow", help, self.overflow.dropped);
        handlers.action("reset", "fill every bucket", |_| {
            self.skip_news();
            self.buckets.clear();
            self.overflow = Bucket::default();
            Ok(())
        });
    }

    fn take_over(&mut self, old: &mut Self) {
        if self.rules.scheme == old.rules.scheme {
            self.buckets.take_over(&mut old.buckets);
            std::mem::swap(&mut self.member, &mut old.member);
            self.overflow = old.overflow;
            self.edition = old
                .edition
                .wrapping_add((self.rules.rates != old.rules.rates).into());
        }
    }

    fn save(&mut self, cursor: u64, records: &mut Records, cx: &Context) -> Option<u64> {
        self.buckets.save(cursor, records, |id, key, bucket| {
            let mut bucket = *bucket;
            bucket.refill(cx.now(), &self.rules.rates);
            bucket.owes(&self.rules.rates).then(|| Debt {
                scheme: self.rules.scheme,
                key: *key,
                owed: bucket.owed,
                established: self.buckets.is_established(id),
            })
        })
    }

    fn restore(&mut self, saved: &Saved<'_>, cx: &mut Context) {
        let Some(debt) = saved
            .get::<Debt>()
            .filter(|it| it.scheme == self.rules.scheme)
        else {
            return;
        };
        let rates = self.rules.rates;
        let mut then = Bucket::default();
        then.charge(debt.owed);
        then.fit(&rates);
        then.refill(Time::default() + saved.age(), &rates);
        if !then.owes(&rates) {
            return;
        }
        // Each worker saved its own view of the same bucket.
        let (id, ()) = self.update(debt.key, Hint::default(), cx.now(), |bucket, _| {
            let [packets, bytes] = bucket.owed;
            bucket.owed = [packets.max(then.owed[0]), bytes.max(then.owed[1])];
        });
        if let Some(id) = id.filter(|_| debt.established) {
            self.buckets.establish(id);
        }
    }
}
