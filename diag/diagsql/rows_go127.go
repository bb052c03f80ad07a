//go:build go1.27

package diagsql

import "database/sql/driver"

func scansColumns(rows driver.Rows) bool { return has[driver.RowsColumnScanner](rows) }

func (w *rowsScanner) NextRow() error {
	return w.r.moved(1, w.r.inner.(driver.RowsColumnScanner).NextRow())
}

func (w *rowsScanner) ScanColumn(scan driver.ScanContext, index int, dest any) error {
	return w.r.inner.(driver.RowsColumnScanner).ScanColumn(scan, index, dest)
}
