-- Pass 3. Rows that share the rule's key are one match if their sums agree.
create or replace table grouped as
with keyed as (
    select r.*, p.lead, p.pass, p.mark, if(getvariable('key') = 'order_id', order_key, txn_key) as key
    from rows r
    left join placed p using (ref)
    where status = 'succeeded' and currency = getvariable('currency')
),
-- An earlier pass may have paired the whole with one of its parts.
unequal_pairs as (
    select lead
    from keyed
    where pass < 3 and mark is null
    group by lead, key
    having count(*) = 2 and not tolerable(sum(if(side = 'bill', amount, -amount)))
),
members as (
    from keyed
    where key is not null
        and (lead is null or mark = 'duplicate_local' or lead in (select lead from unequal_pairs))
),
groups as (
    select
        key, min(ref) filter (side = 'bill') as lead,
        count(*) filter (side = 'bill') as bills, count(*) filter (side = 'local') as locals
    from members
    group by key
    having bills > 0 and locals > 0 and bills + locals > 2
        and tolerable(sum(if(side = 'bill', amount, -amount)))
        and case getvariable('shape') when '1:N' then bills = 1 when 'N:1' then locals = 1 else true end
        -- Pairs whose errors merely cancel are not a group.
        and bool_or(pass is null)
)
select ref, groups.lead from members join groups using (key);

delete from placed where ref in (select ref from grouped);
insert into placed select ref, lead, 3, null from grouped;
