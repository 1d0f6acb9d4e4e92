create view overpaid as
select m.* replace (d.version as version) from marks m join days d using (scope_no, business_date, kind);
