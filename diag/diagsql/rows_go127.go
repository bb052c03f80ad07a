//go:build go1.27

package diagsql

import "database/sql/driver"

func wrapRows(r *rows) driver.Rows {
	if has[driver.RowsColumnScanner](r.inner) {
		return scanningRows{r}
	}
	return r
}

// scanningRows is for a driver that scans columns itself. database/sql then never calls Next.
type scanningRows struct{ *rows }

func (r scanningRows) NextRow() error {
	return r.moved(1, r.inner.(driver.RowsColumnScanner).NextRow())
}

func (r scanningRows) ScanColumn(scan driver.ScanContext, index int, dest any) error {
	return r.inner.(driver.RowsColumnScanner).ScanColumn(scan, index, dest)
}
