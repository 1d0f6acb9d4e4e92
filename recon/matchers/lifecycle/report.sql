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

create table texts as
select level, business_date, row_no, id, ref_id, file, line, occurred_at
from document_rows
semi join (
    select level, first_date as business_date, first_row as row_no from reported
    union all select about_level, last_date, last_row from reported
) using (level, business_date, row_no);

insert into findings by name
select
    first_date as business_date, category, if(is_latent, 'not_due', null) as outcome,
    concat(l.name, '|', head.id) as anchor, 'document' as kind,
    head.id as subject_id, about.ref_id, about.id as local_id, a.name as document, l.side, first_row as row_no,
    if(category = 'illegal_transition', concat(a.name, ' ', source.state, ', or a state that follows'), expected) as expected_state,
    if(category = 'illegal_transition', concat(a.name, ' ', target.state, if(source.state = target.state, ' in two versions at once', '')), actual) as actual_state,
    abs(if(category = 'amount_mismatch', owed - r.amount, own_amount)) as amount,
    if(category = 'amount_mismatch', owed, own_amount) as channel_amount,
    if(category = 'amount_mismatch', r.amount, null) as local_amount,
    head.occurred_at, head.file as channel_file, head.line as channel_line,
    last_date as local_date, about.file as local_file, about.line as local_line, awaits_from, awaits_until
from reported r
join levels l on l.level = r.level
join levels a on a.level = r.about_level
join texts head on (head.level, head.business_date, head.row_no) = (r.level, first_date, first_row)
join texts about on (about.level, about.business_date, about.row_no) = (about_level, last_date, last_row)
left join states source on (source.level, source.code) = (about_level, illegal[1])
left join states target on (target.level, target.code) = (about_level, illegal[2]);
