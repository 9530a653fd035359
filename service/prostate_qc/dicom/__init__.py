"""From DICOM files to series and volumes, and from results back to DICOM objects."""
