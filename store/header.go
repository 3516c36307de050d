package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// applicationID spells "RCKN" in the file's header.
const applicationID = 0x52434b4e

// These describe the header of a SQLite file: https://www.sqlite.org/fileformat.html#the_database_header.
const (
	headerMagic = "SQLite format 3\x00"

	writeVersionOffset  = 18
	readVersionOffset   = 19
	schemaFormatOffset  = 44
	applicationIDOffset = 68

	maxFileVersion  = 2
	maxSchemaFormat = 4
)

// checkHeader keeps SQLite away from a foreign file, beside which even a
// read-only connection may create side files. It must not run while this process
// has the database open: closing any descriptor drops SQLite's locks on the file.
func checkHeader(path string) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; join the database's group, or use sudo", err)
	}
	if err != nil {
		return err
	}
	defer file.Close()

	header := make([]byte, applicationIDOffset+4)
	_, err = io.ReadFull(file, header)
	foreign := fmt.Errorf("%s is not a reckon database and was left untouched; check the path", path)
	switch {
	case errors.Is(err, io.EOF):
		return notSQLite{fmt.Errorf("%s is empty, not a reckon database: %w", path, fs.ErrNotExist)}
	case errors.Is(err, io.ErrUnexpectedEOF):
		return notSQLite{foreign}
	case err != nil:
		return err
	case !bytes.HasPrefix(header, []byte(headerMagic)):
		return notSQLite{foreign}
	case binary.BigEndian.Uint32(header[applicationIDOffset:]) != applicationID:
		return foreign
	case hasUnknownFormat(header):
		// SQLite would take this for a format of the future, and call the file read-only or unsupported.
		return withRemedy(fmt.Errorf("%s: %w in its header", path, errDamaged))
	}
	return nil
}

func hasUnknownFormat(header []byte) bool {
	return header[writeVersionOffset] > maxFileVersion ||
		header[readVersionOffset] > maxFileVersion ||
		binary.BigEndian.Uint32(header[schemaFormatOffset:]) > maxSchemaFormat
}
