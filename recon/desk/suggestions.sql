create table open_rows as
with open as (from cases where state in ('pending', 'confirmed') and kind = getvariable('kind')),
listed as (
    select
        difference_id, if(channel_rows = 1, 'bill', 'local') as side, business_date, kind,
        local_id as id, order_id, channel_txn_id, coalesce(channel_amount, local_amount) as amount, occurred_at
    from open
    where list_contains(getvariable('one_sided'), category)
    union all
    select o.difference_id, r.side, r.business_date, r.kind, r.id, r.order_id, r.channel_txn_id, r.amount, null
    from open o
    join rulings r on r.case_date = o.business_date and r.case_no = o.case_no
    where o.category = 'ambiguous'
)
select
    'R' || left(sha1(concat_ws('|', side, business_date, id, order_id, channel_txn_id, amount, row_number() over (
        partition by side, business_date, id, order_id, channel_txn_id, amount
    ))), 9) as name,
    *
from listed;

create macro likeness(ours, theirs) as coalesce(
    1 - damerau_levenshtein(lower(left(ours, 64)), lower(left(theirs, 64))) / least(64, greatest(length(ours), length(theirs))), 0
);

-- Each row against the nearest of the ticket's rows on the other side.
create view ranked as
with compared as (
    select
        theirs.*,
        ours.name is not null as is_partner,
        coalesce(1 - abs(ours.amount - theirs.amount) / greatest(abs(ours.amount), abs(theirs.amount), 1), 0) as by_amount,
        greatest(likeness(ours.order_id, theirs.order_id), likeness(ours.channel_txn_id, theirs.channel_txn_id)) as by_id,
        coalesce(abs(epoch(ours.occurred_at) - epoch(theirs.occurred_at)), 86400 * (1 + abs(ours.business_date - theirs.business_date))) as seconds
    from open_rows theirs
    left join (from open_rows where difference_id = getvariable('difference_id')) ours on ours.side <> theirs.side
)
select
    * exclude (by_amount, by_id, seconds),
    round(0.3 * (by_amount = 1)::integer + 0.2 * greatest(by_amount, 0) + 0.35 * by_id + 0.15 * coalesce(600 / (600 + seconds), 0), 3)::double as score,
    list_filter([
        case when by_amount = 1 then 'same amount' when by_amount >= 0.95 then 'near amount' end,
        case when by_id = 1 then 'same reference' when by_id >= 0.75 then 'similar reference' end,
        case when seconds <= 600 then 'near time' end
    ], lambda reason: reason is not null) as reasons
from compared
qualify row_number() over (partition by name order by score desc) = 1;
