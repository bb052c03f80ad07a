//go:build !go1.27

package diagsql

import "database/sql/driver"

// scansColumns reports whether rows is a driver.RowsColumnScanner, which came with Go 1.27.
func scansColumns(driver.Rows) bool { return false }
