-- `ref` numbers the rows, earliest first. A case is known by its `lead`: its first bill row, or
-- its local row if it has none. A `mark` is a finding that the case's two sides would not show.
create table placed (ref bigint, lead bigint, pass tinyint, mark text);
create view free as from rows anti join placed using (ref);

-- Rows that had a choice of partner in pass 2.
create table torn (ref bigint);

insert into placed
select ref, ref, null, if(is_totalled(kind), 'totalled', 'unsettled')
from rows
where is_totalled(kind) or (side = 'bill' and status <> 'succeeded');

-- A local id that comes again is one record. The latest day says what it is now, and within that
-- day its furthest status does. If that still leaves two contents, both stand: neither is guessed away.
-- A database gives each record as it is now, so there the latest reading comes first.
insert into placed
with versions as (
    select
        ref, id_key, read_at, business_date, status, occurred_at,
        dense_rank() over (
            order by id_key, channel_txn_id, order_id, refund_id, status, currency, amount, fee
        ) as content
    from (from free where id_key is not null qualify count(*) over (partition by id_key) > 1)
),
latest as (
    from versions
    qualify rank() over (
        partition by id_key
        order by read_at desc nulls last, business_date desc, status = 'succeeded' desc, status = 'pending'
    ) = 1
),
-- An unchanged record stays on the day that first had it.
standing as (
    select v.content, min(v.ref) as ref
    from versions v
    join (select content, max(occurred_at) as occurred_at from latest group by content) l
        on v.content = l.content and v.occurred_at is not distinct from l.occurred_at
    group by v.content
)
select v.ref, v.ref, null, if(s.ref is null, 'superseded', 'repeat')
from versions v
left join standing s using (content)
where v.ref is distinct from s.ref;
