-- A chain has the first category that applies. A sum that several chains make up is the shared document's own.
create table reported as
with chains as (
    select
        s.*, v.* exclude (states), documents[1] as head,
        list_filter(documents, lambda d: d.illegal is not null)[1] as illegal,
        list_filter(documents, lambda d: d.is_off and d.size = 1)[1] as unequal,
        list_max(list_transform(documents, lambda d: d.changed_on)) as changed_on,
        list_filter(documents, lambda d: d.level <= v.level)[-1] as nearest
    from suspects s join verdicts v using (states)
),
found as (
    select head, actual, changed_on, unnest(case
        when illegal is not null then
            {'category': 'illegal_transition', 'about': illegal, 'expected': null, 'is_latent': false, 'awaited': null}
        when category is not null and not (is_latent and unequal is not null) then
            {'category': category, 'about': coalesce(nearest, head), 'expected': expected, 'is_latent': is_latent, 'awaited': level}
        when unequal is not null then
            {'category': 'amount_mismatch', 'about': unequal, 'expected': actual, 'is_latent': false, 'awaited': null}
    end)
    from chains
    union all
    select d, concat(d.size, ' documents that lead to it'), null, 'amount_mismatch', d, 'their sum', false, null
    from (select distinct unnest(list_filter(documents, lambda d: d.is_off and d.size > 1)) as d from suspects)
)
select
    category, expected, actual, is_latent, head.level, head.first_date, head.first_row, head.amount as own_amount,
    about.level as about_level, about.last_date, about.last_row, about.amount, about.owed, about.illegal,
    case
        when category = 'state_conflict' then least(head.first_date, changed_on - getvariable('conflict_days')::integer)
        when awaited is not null then about.first_date - getvariable('longest_lag')::integer
        -- A sum that falls short may lack documents of days that are not matched yet.
        when category = 'amount_mismatch' and about.owed < about.amount then about.first_date - getvariable('sum_days')::integer
    end as awaits_from,
    case
        when category = 'state_conflict' then changed_on + getvariable('conflict_days')::integer
        when awaited is not null then about.first_date + lag
        when awaits_from is not null then about.last_date + getvariable('conflict_days')::integer
    end as awaits_until
from found
left join levels on levels.level = awaited
where category is not null;
