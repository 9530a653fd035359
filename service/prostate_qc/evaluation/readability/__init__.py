"""How the checks of readability fare on real exams under simulated faults and look-alikes."""
