-- Every distinct event, so that neither their order nor their repeats matter. Times are Unix microseconds.
create table if not exists events (
    scope text not null,
    business_date text not null,
    digest text not null,
    side text not null, kind text not null, status text not null,
    id text, order_id text, refund_id text, channel_txn_id text, alias_id text,
    currency text not null, amount integer not null, fee integer, occurred_at integer,
    -- Of a channel success that is still in question: not to be looked at before this.
    look_at integer,
    -- How often the channel was asked, and did not confirm it.
    doubts integer not null default 0
);

create unique index if not exists by_channel_id on events (scope, ifnull(channel_txn_id, ''), digest);
create index if not exists by_order on events (scope, order_id);
create index if not exists by_day on events (scope, business_date);
create index if not exists in_question on events (scope, business_date, look_at) where look_at is not null;
