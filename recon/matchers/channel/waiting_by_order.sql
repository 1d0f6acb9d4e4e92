-- Which sorts of local row still have a bill row in their order.
select distinct status = 'succeeded', refund_id is not null
from free
where side = 'local' and order_key in (select order_key from free where side = 'bill');
