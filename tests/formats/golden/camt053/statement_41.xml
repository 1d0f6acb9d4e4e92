<?xml version="1.0" encoding="UTF-8"?>
<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.08">
  <BkToCstmrStmt>
    <GrpHdr><MsgId>MSG-41</MsgId><CreDtTm>2026-12-02T02:00:00+01:00</CreDtTm></GrpHdr>
    <Stmt>
      <Id>STMT-41</Id>
      <ElctrncSeqNb>41</ElctrncSeqNb>
      <Acct><Id><IBAN>DE00123456780000000001</IBAN></Id><Ccy>EUR</Ccy></Acct>
      <Bal><Tp><CdOrPrtry><Cd>OPBD</Cd></CdOrPrtry></Tp><Amt Ccy="EUR">100.00</Amt><CdtDbtInd>DBIT</CdtDbtInd><Dt><Dt>2026-12-01</Dt></Dt></Bal>
      <Bal><Tp><CdOrPrtry><Cd>CLBD</Cd></CdOrPrtry></Tp><Amt Ccy="EUR">720.94</Amt><CdtDbtInd>CRDT</CdtDbtInd><Dt><Dt>2026-12-01</Dt></Dt></Bal>
      <TxsSummry><TtlNtries><NbOfNtries>2</NbOfNtries></TtlNtries></TxsSummry>
      <Ntry>
        <Amt Ccy="EUR">1250.5</Amt><CdtDbtInd>CRDT</CdtDbtInd><Sts><Cd>BOOK</Cd></Sts>
        <BookgDt><Dt>2026-12-01</Dt></BookgDt><AcctSvcrRef>B2026120100001</AcctSvcrRef>
        <NtryDtls><TxDtls><Refs><EndToEndId>SO-1001</EndToEndId></Refs><RmtInf><Ustrd>Café am Markt</Ustrd></RmtInf></TxDtls></NtryDtls>
      </Ntry>
      <Ntry>
        <Amt Ccy="EUR">429.56</Amt><CdtDbtInd>DBIT</CdtDbtInd><Sts><Cd>BOOK</Cd></Sts>
        <BookgDt><DtTm>2026-12-01T13:15:00+01:00</DtTm></BookgDt><AcctSvcrRef>B2026120100002</AcctSvcrRef>
        <NtryDtls>
          <TxDtls><Refs><EndToEndId>PO-7</EndToEndId></Refs><Amt Ccy="EUR">329.56</Amt></TxDtls>
          <TxDtls><Refs><EndToEndId>PO-8</EndToEndId></Refs><Amt Ccy="EUR">100.00</Amt></TxDtls>
        </NtryDtls>
      </Ntry>
    </Stmt>
  </BkToCstmrStmt>
</Document>
