-- What the matcher judges. A lone link is one row or one pair, and leaves the rest empty.
create table links (
    scope_no integer, business_date date, channel_row integer, local_date date, local_row integer, pass tinyint,
    mark text, ordinal integer,
    channel_rows integer, channel_amount bigint, channel_fee bigint, contract_fee bigint,
    local_rows integer, local_amount bigint, local_fee bigint
);

insert into links by name select *, if(local_row is null, null, business_date) as local_date from lone;
drop table lone;

create view wanted as
select scope_no, business_date, side, row_no from touched
union all select scope_no, business_date, 'bill', channel_row from links
union all select scope_no, local_date, 'local', local_row from links;
