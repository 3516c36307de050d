package store

import (
	"encoding/json"
	"slices"
)

// packImages encodes a list of images. An empty one is stored as NULL.
func packImages(images []string) ([]byte, error) {
	if len(images) == 0 {
		return nil, nil
	}
	plain, err := json.Marshal(images)
	if err != nil {
		return nil, err
	}
	// The compressor takes longer to prepare than a short list is worth.
	const worthDeflating = 128
	if len(plain) < worthDeflating {
		return plain, nil
	}
	return deflate(plain)
}

// recordImages stores the images of an application's live objects, if they differ from those stored.
func (t *tx) recordImages(app, run int64, images []string) error {
	before, err := t.imagesAt(app, newest)
	if err != nil || slices.Equal(before, images) {
		return err
	}
	list, err := packImages(images)
	if err != nil {
		return err
	}
	return t.exec(`INSERT INTO images VALUES (?, ?, ?)`, app, run, list)
}

func (s *session) imagesAt(app, seq int64) (images []string, err error) {
	if s.schema >= causesSchema {
		err = s.scan(`SELECT (SELECT list FROM images WHERE app = ? AND since <= ? ORDER BY since DESC LIMIT 1)`,
			args{app, seq}, fromJSON(&images))
	}
	return orEmpty(images), err
}
