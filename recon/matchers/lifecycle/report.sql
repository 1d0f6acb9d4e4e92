-- Most of a day's settlements may be unfinished. Until that can be a fault, one reminder stands for them all.
insert into findings by name
select distinct
    first_date as business_date, 'not_due' as outcome, awaits_from, awaits_until,
    concat_ws('|', 'reminder', first_date, awaits_from, awaits_until) as anchor
from reported semi join unready using (awaits_from, awaits_until)
where is_latent;

delete from reported r using unready u
where is_latent and (r.awaits_from, r.awaits_until) = (u.awaits_from, u.awaits_until);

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
