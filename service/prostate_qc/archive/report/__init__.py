"""`index.html`: how each scanner has fared, and then the exams, worst first."""
