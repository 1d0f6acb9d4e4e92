"""One camt.053 statement of SEPA transfers."""

from datetime import date
from pathlib import Path

import polars as pl

from recon.demo.traffic import sales, yuan

_BALANCE = (
    '<Bal><Tp><CdOrPrtry><Cd>{}</Cd></CdOrPrtry></Tp><Amt Ccy="EUR">{}</Amt>'
    "<CdtDbtInd>CRDT</CdtDbtInd><Dt><Dt>2026-12-01</Dt></Dt></Bal>"
)
_ENTRY = (
    '<Ntry><Amt Ccy="EUR">{}</Amt><CdtDbtInd>{}</CdtDbtInd><Sts><Cd>BOOK</Cd></Sts>'
    "<BookgDt><Dt>2026-12-01</Dt></BookgDt><ValDt><Dt>2026-12-01</Dt></ValDt><AcctSvcrRef>{}</AcctSvcrRef>"
    "<BkTxCd><Prtry><Cd>NTRF</Cd></Prtry></BkTxCd><NtryDtls><TxDtls><Refs><EndToEndId>{}</EndToEndId></Refs>"
    "<RmtInf><Ustrd>Coffee beans, large bag</Ustrd></RmtInf></TxDtls></NtryDtls></Ntry>"
)


def write(folder: Path, rows: int) -> Path:
    traffic, amount = sales(date(2026, 12, 1), rows), pl.col("amount")
    is_debit = pl.col("kind") == "refund"
    closing = traffic.select(yuan(pl.when(is_debit).then(-amount).otherwise(amount).sum())).collect().item()
    mark = pl.when(is_debit).then(pl.lit("DBIT")).otherwise(pl.lit("CRDT"))
    head = [
        '<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.08"><BkToCstmrStmt><Stmt>',
        "<ElctrncSeqNb>41</ElctrncSeqNb><Acct><Id><IBAN>DE00123456780000000001</IBAN></Id></Acct>",
        _BALANCE.format("OPBD", "0.00"),
        _BALANCE.format("CLBD", closing),
    ]
    lines = [
        pl.LazyFrame({"text": head}),
        traffic.select(text=pl.format(_ENTRY, yuan(amount), mark, "channel_txn_id", "order_id")),
        pl.LazyFrame({"text": ["</Stmt></BkToCstmrStmt></Document>"]}),
    ]
    path = folder / "camt053.xml"
    pl.concat(lines).sink_csv(path, include_header=False, quote_style="never")
    return path
